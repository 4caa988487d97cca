# SPDX-License-Identifier: GPL-2.0-only
"""The build's bookkeeping, with the kernel's make replaced. tests/lab builds the real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.cli.kernel import kernel as command
from nostall.errors import NostallError
from nostall.kernel import kconfig, patching
from nostall.lab import build, config
from nostall.lab.workspace import Workspace, drop_unfinished_targets
from nostall.process import run


@pytest.fixture
def make_patch(own_source):
    return lambda name, new: own_source("tcp/01-slice", f"--- {name}\n@@ x\n one\n-two\n+{new}\n")


@pytest.fixture
def compiles(monkeypatch, make_patch):
    """The content of a.c at each compilation."""
    seen = []

    def install(workspace, destination):
        destination.mkdir()
        (destination / "bzImage").write_text(seen[-1])

    make_patch("a.c", "patched")
    monkeypatch.setattr(build, "lab_only", lambda series: [])
    monkeypatch.setattr(Workspace, "configure", lambda workspace, options: None)
    monkeypatch.setattr(
        Workspace, "compile", lambda self, module: seen.append((self.tree / "a.c").read_text())
    )
    monkeypatch.setattr(Workspace, "install", install)
    return seen


def test_it_builds_only_when_something_changed(kernel_source, compiles, make_patch):
    first = build.build_kernel("6.12", "lab", kernel_source)
    assert build.current_kernel("6.12", "lab") == first
    assert len(compiles) == 1

    make_patch("a.c", "again")
    assert build.current_kernel("6.12", "lab").image.read_text() == "one\nagain\nthree\n"
    (kernel_source / "a.c").write_text("one\ntwo\nthree\nfour\n")
    assert build.current_kernel("6.12", "lab").image.read_text() == "one\nagain\nthree\nfour\n"
    assert len(compiles) == 3


def test_the_users_tree_is_not_written(kernel_source, compiles):
    build.build_kernel("6.12", "lab", kernel_source)
    assert compiles == ["one\npatched\nthree\n"]
    assert (kernel_source / "a.c").read_text() == "one\ntwo\nthree\n"


def test_stock_has_no_patch_and_a_tarball_serves(kernel_source, compiles, tmp_path):
    tarball = tmp_path / "my linux.tar.gz"
    subprocess.run(["tar", "czf", tarball, "-C", tmp_path, kernel_source.name], check=True)
    assert build.build_kernel("6.12", "stock", tarball).image.read_text() == "one\ntwo\nthree\n"


def test_an_empty_series_does_not_pass_for_a_patched_kernel(kernel_source, make_patch):
    shutil.rmtree(make_patch("a.c", "gone"))
    with pytest.raises(NostallError, match="has no patch"):
        build.build_kernel("6.12", "lab", kernel_source)


def test_an_interrupted_build_is_not_taken_as_finished(kernel_source, compiles, monkeypatch):
    def half_install(workspace, destination):
        destination.mkdir()
        (destination / "bzImage").write_text("half")
        raise KeyboardInterrupt

    with monkeypatch.context() as interrupted:
        interrupted.setattr(Workspace, "install", half_install)
        with pytest.raises(KeyboardInterrupt):
            build.build_kernel("6.12", "lab", kernel_source)
    kernel = build.build_kernel("6.12", "lab", kernel_source)
    assert kernel.image.read_text() == "one\npatched\nthree\n"


def test_old_builds_are_removed(kernel_source, compiles, make_patch):
    for number in range(build.BUILDS_KEPT + 2):
        make_patch("a.c", f"version {number}")
        kernel = build.build_kernel("6.12", "lab", kernel_source)
    assert kernel.image.exists()
    assert len(list(kernel.folder.parent.iterdir())) == build.BUILDS_KEPT


@pytest.mark.parametrize(
    ("makefile", "complaint"),
    [("VERSION = 6\nPATCHLEVEL = 1\n", r"Linux 6\.1, not 6\.12"), ("all:\n", "not Linux source")],
)
def test_the_wrong_source_leaves_the_last_build(kernel_source, compiles, makefile, complaint):
    good = build.build_kernel("6.12", "lab", kernel_source)
    wrong = shutil.copytree(kernel_source, kernel_source.with_name("wrong"))
    (wrong / "Makefile").write_text(makefile)
    with pytest.raises(NostallError, match=complaint):
        build.build_kernel("6.12", "lab", wrong)
    assert build.current_kernel("6.12", "lab") == good


def test_a_release_that_is_not_shipped_builds_with_the_nearest_series(kernel_source, compiles):
    (kernel_source / "Makefile").write_text("VERSION = 7\nPATCHLEVEL = 2\n")
    with pytest.raises(NostallError, match=r"use --series 7\.3"):
        build.build_kernel("6.12", "lab", kernel_source)
    assert "patched" in build.build_kernel("7.3", "lab", kernel_source).image.read_text()


def test_a_users_source_leaves_the_build_of_debians(kernel_source, compiles, monkeypatch):
    debians = shutil.copytree(kernel_source, kernel_source.with_name("debian"))
    monkeypatch.setattr(build.source, "debian_tarball", lambda series: debians)
    first = build.build_kernel("6.12", "lab", None)
    (objects := build.workspace_for("6.12", "lab").objects).mkdir()

    (kernel_source / "a.c").write_text("one\ntwo\nmine\n")
    mine = build.build_kernel("6.12", "lab", kernel_source)
    assert build.current_kernel("6.12", "lab") == mine
    assert "mine" in (build.workspace_for("6.12", "lab").tree / "a.c").read_text()
    assert build.build_kernel("6.12", "lab", None) == first == build.current_kernel("6.12", "lab")
    assert objects.exists()
    assert len(compiles) == 2


@pytest.mark.parametrize("packed", [False, True])
def test_a_source_needs_no_series(kernel_source, compiles, tmp_path, packed):
    (kernel_source / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 6\n")
    if packed:
        kernel_source = shutil.make_archive(tmp_path / "k", "xztar", tmp_path, kernel_source.name)
    assert CliRunner().invoke(command, ["series", str(kernel_source)]).output == "6.1\n"
    built = CliRunner().invoke(command, ["build", f"--source={kernel_source}"])
    assert built.output.endswith(f"{build.current_kernel('6.1', 'lab').image}\n")


def test_make_finds_the_series_of_a_source(kernel_source, tmp_path):
    (kernel_source / "Makefile").write_text("VERSION = 7\nPATCHLEVEL = 1\n")
    tree = kernel_source.rename(tmp_path / "my linux")
    (stand_in := tmp_path / "nostall").write_text(
        f'#!/bin/sh\n[ "$2" = series ] && exec {sys.executable} -m nostall "$@"\necho "$*"\n'
    )
    stand_in.chmod(0o755)
    make = "make", "--silent", "--old-file=dev", "--old-file=dist", f"BIN={tmp_path}"
    make += "test-guest", f"SOURCE={tree}"
    built, *guests = run(*make, cwd=Path(__file__).parents[3], env={"MAKEFLAGS": ""}).splitlines()
    assert built == f"kernel build --series 7.3 --source {tree}"
    assert [line.split()[:4] for line in guests] == [["vm", "run", "--series", "7.3"]] * 3


def test_a_tree_that_has_the_patches_already_serves(kernel_source, compiles):
    patching.carry_out(patching.plan(kernel_source, ["tcp"], reverse=False))
    build.build_kernel("6.12", "lab", kernel_source)
    assert compiles == ["one\npatched\nthree\n"]
    assert "inline" in (build.workspace_for("6.12", "lab").tree / "b.c").read_text()


def test_a_series_without_dm_crypt_gets_neither_its_patches_nor_our_modules(
    kernel_source, compiles, monkeypatch
):
    (kernel_source / "Makefile").write_text("VERSION = 5\nPATCHLEVEL = 10\n")
    seen = []
    monkeypatch.setattr(Workspace, "compile", lambda self, modules: seen.append(modules))
    compiles.append("image")
    build.build_kernel("5.10", "lab", kernel_source)
    assert seen == [[]]
    assert (build.workspace_for("5.10", "lab").tree / "b.c").read_text() == "one\ntwo\nthree\n"


def test_a_release_between_series_keeps_what_a_later_one_dropped():
    lab = config.FLAVOURS["lab"]
    assert lab.options("7.3")["CONFIG_PROC_SYSCTL"] == "n"
    between = lab.options_for_any_release()
    assert between["CONFIG_PROC_SYSCTL"] == between["CONFIG_CRYPTO_SELFTESTS"] == "y"


def test_a_cache_that_make_cannot_use_is_refused(kernel_source, tmp_path, monkeypatch):
    monkeypatch.setenv("NOSTALL_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(NostallError, match="set NOSTALL_CACHE"):
        build.build_kernel("6.12", "lab", kernel_source)


def test_an_object_that_a_killed_compiler_was_writing_is_deleted(tmp_path):
    for name, time in {"done.o": 1, ".done.o.cmd": 2, ".half.o.cmd": 2, "half.o": 3}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    drop_unfinished_targets(tmp_path)
    assert [path.name for path in tmp_path.glob("*.o")] == ["done.o"]


def test_an_option_that_kconfig_dropped_is_named():
    wanted = kconfig.parse_options("CONFIG_A=y\nCONFIG_B=m\n# CONFIG_C is not set\nCONFIG_D=y\n")
    with pytest.raises(NostallError, match=r"lost CONFIG_B=m \(got y\), CONFIG_D=y \(got n\)\."):
        config.check_options(wanted, kconfig.parse_options("CONFIG_A=y\nCONFIG_B=y\n"))

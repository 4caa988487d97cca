# SPDX-License-Identifier: GPL-2.0-only
"""The build's bookkeeping, with the kernel's make replaced. tests/lab builds the real one."""

import os
import shutil
import subprocess

import pytest

from nostall.errors import NostallError
from nostall.kernel import kconfig
from nostall.lab import build, config
from nostall.lab.workspace import Workspace, drop_unfinished_targets


@pytest.fixture
def compiles(monkeypatch, make_patch):
    """The content of a.c at each compilation."""
    seen = []

    def install(workspace, destination):
        destination.mkdir()
        (destination / "bzImage").write_text(seen[-1])

    patch = make_patch("a.c", "patched")
    monkeypatch.setattr(build, "patches_in", lambda folder: [patch])
    monkeypatch.setattr(build, "lab_patches", lambda series: [])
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


def test_an_empty_series_does_not_pass_for_a_patched_kernel(kernel_source, monkeypatch):
    monkeypatch.setattr(build, "patches_in", lambda folder: [])
    with pytest.raises(NostallError, match="lists no patch"):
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

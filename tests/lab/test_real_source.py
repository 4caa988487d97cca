# SPDX-License-Identifier: GPL-2.0-only
"""The patches and the module against the real source of each series."""

import shutil
import subprocess

import pytest

from nostall.files import data_dir
from nostall.kernel import linux, patching
from nostall.kernel.diffs import apply_patches
from nostall.kernel.folders import (
    SUBSYSTEMS,
    patches_for,
    patches_in,
    series_dir,
    shipped,
    touched_files,
)
from nostall.lab import drift, source
from nostall.lab.build import MODULES, current_kernel, lab_patches, workspace_for
from nostall.process import run

MODULE = sorted(file for module in MODULES for file in module.glob("*.[ch]"))
CHECKPATCH = (
    *("scripts/checkpatch.pl", "scripts/spelling.txt", "scripts/const_structs.checkpatch"),
    "Documentation/dev-tools/checkpatch.rst",
)


@pytest.fixture(scope="module", params=shipped())
def unpatched(request, tmp_path_factory):
    """A series, and the part of its source that these tests need."""
    name, tree = request.param, tmp_path_factory.mktemp("linux")
    given = workspace_for(name, "lab").own_source
    if not given and not shutil.which("apt-get"):
        pytest.skip(f"there is no apt-get to fetch Linux {name} with")
    touched = set().union(*map(touched_files, patches_in(series_dir(name))))
    linux.extract(given or source.debian_tarball(name), [*CHECKPATCH, *touched], tree)
    return name, tree


def test_checkpatch_finds_nothing(unpatched):
    name, tree = unpatched
    for file in [*patches_in(series_dir(name)), *lab_patches(name), *MODULE]:
        command = ["perl", tree / CHECKPATCH[0], "--no-tree", "--strict"]
        command += ["--no-signoff"]  # only a person can sign off
        if b"+TRACE_EVENT(" in file.read_bytes():  # laid out as the kernel's own are
            command += ["--ignore=OPEN_ENDED_LINE,PARENTHESIS_ALIGNMENT"]
        if file.name == "compat.h":  # its job is to compare two constants
            command += ["--ignore=LINUX_VERSION_CODE,CONSTANT_COMPARISON"]
        if file in MODULE:
            command += ["--file"]
        done = subprocess.run([*command, file], capture_output=True, text=True, cwd=tree)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("subsystem", SUBSYSTEMS)
def test_each_subsystems_patches_go_in_and_come_out_alone(unpatched, subsystem, tmp_path):
    name, original = unpatched
    tree = shutil.copytree(original, tmp_path / "tree")

    def changes(reverse):
        plan = patching.plan(tree, [subsystem], reverse)
        patching.carry_out(plan)
        assert plan.series == name
        return plan.changing

    assert [changes(reverse) for reverse in (False, False, True, True)] == [[subsystem], []] * 2
    assert run("diff", "--recursive", original, tree) == ""


def test_git_agrees_with_patch_and_the_labs_patch_fits_on_top(unpatched, tmp_path):
    name, original = unpatched
    patches = [*patches_in(series_dir(name)), *lab_patches(name)]
    trees = [shutil.copytree(original, tmp_path / tool) for tool in ("git", "patch")]
    run("git", "init", cwd=trees[0])
    run("git", "apply", *patches, cwd=trees[0])
    apply_patches(trees[1], patches)
    assert run("diff", "--recursive", "--exclude=.git", *trees) == ""


@pytest.mark.parametrize("name", shipped())
def test_every_patch_belongs_to_a_subsystem(name):
    by_subsystem = [patch for subsystem in SUBSYSTEMS for patch in patches_for(name, subsystem)]
    assert by_subsystem == patches_in(series_dir(name))


def test_every_difference_between_the_series_is_explained():
    drift.check()
    assert "tcp_input.c:tcp_slice_earn" in drift.differing("6.1")


def test_only_the_lab_can_skip_the_collapse():
    def can_skip(patches):
        return any("skip_collapse_above" in patch.read_text() for patch in patches)

    assert all(can_skip(lab_patches(name)) for name in shipped())
    assert not can_skip(data_dir().glob("patches/**/*.patch"))


def test_nothing_is_built_when_nothing_changed(series, capfd):
    current_kernel(series, "lab")
    log = workspace_for(series, "lab").log
    before, _ = log.stat().st_mtime_ns, capfd.readouterr()
    assert current_kernel(series, "lab").image.is_file()
    assert log.stat().st_mtime_ns == before
    assert capfd.readouterr().err == ""

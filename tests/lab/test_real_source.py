# SPDX-License-Identifier: GPL-2.0-only
"""The patches and the module against the real kernel source."""

import shutil
import subprocess

import pytest

from nostall.files import data_dir
from nostall.kernel import patching
from nostall.kernel.build import MODULES, current_kernel, workspace_for
from nostall.kernel.series import SUBSYSTEMS, lab_patches, patches_for, patches_in, series_dir

PATCHES = patches_in(series_dir("6.12"))
MODULE = sorted(file for module in MODULES for file in module.glob("*.[ch]"))


@pytest.fixture(scope="module")
def workspace():
    current_kernel("6.12", "lab")
    return workspace_for("6.12", "lab")


@pytest.mark.parametrize("file", PATCHES + lab_patches("6.12") + MODULE, ids=lambda file: file.name)
def test_checkpatch_finds_nothing(workspace, file):
    command = [workspace.tree / "scripts/checkpatch.pl", f"--root={workspace.tree}", "--strict"]
    command += ["--no-signoff"]  # only a person can sign off
    if b"+TRACE_EVENT(" in file.read_bytes():  # laid out as the kernel's own are
        command += ["--ignore=OPEN_ENDED_LINE,PARENTHESIS_ALIGNMENT"]
    if file in MODULE:
        command += ["--file"]
    done = subprocess.run([*command, file], capture_output=True, text=True, cwd=workspace.root)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("subsystem", SUBSYSTEMS)
def test_each_subsystems_patches_go_in_and_come_out_alone(workspace, subsystem, tmp_path):
    tree = shutil.copytree(workspace.originals, tmp_path / "tree")
    shutil.copy(workspace.tree / "Makefile", tree)

    def changes(reverse):
        plan = patching.plan(tree, [subsystem], reverse)
        patching.carry_out(plan)
        return plan.changing

    assert [changes(reverse) for reverse in (False, False, True, True)] == [[subsystem], []] * 2
    assert subprocess.run(["diff", "-rx", "Makefile", workspace.originals, tree]).returncode == 0


def test_every_patch_belongs_to_a_subsystem():
    assert [patch for name in SUBSYSTEMS for patch in patches_for("6.12", name)] == PATCHES


def test_only_the_lab_can_skip_the_collapse():
    def can_skip(patches):
        return any("skip_collapse_above" in patch.read_text() for patch in patches)

    assert can_skip(lab_patches("6.12"))
    assert not can_skip(data_dir().glob("patches/**/*.patch"))


def test_nothing_is_built_when_nothing_changed(workspace, capfd):
    before = workspace.log.stat().st_mtime_ns
    assert current_kernel("6.12", "lab").image.is_file()
    assert workspace.log.stat().st_mtime_ns == before
    assert capfd.readouterr().err == ""

# SPDX-License-Identifier: GPL-2.0-only
"""The patches and the module against Debian's source.

Its point releases roll, and a folder of patch files is exact only on the one that it was made on.
Whether the patches fit the others is for `nostall kernel watch` to say.
"""

import io
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

import manual
from nostall.files import data_dir
from nostall.kernel import fitting, linux, manifest, patching
from nostall.kernel.folders import DEFAULT_SERIES, patches_in, series_dir, shipped
from nostall.kernel.patchset import read_patches, touched
from nostall.lab import source
from nostall.lab.build import current_kernel, own_modules, workspace_for
from nostall.lab.series import excerpts, generating
from nostall.lab.series.git import git
from nostall.lab.tree import lab_only, write_files
from nostall.process import CommandError, run

CIPHER_SOURCE = Path(__file__).parents[3] / "bench/nostall_bench/cipher/source"
CHECKPATCH = (
    *("scripts/checkpatch.pl", "scripts/spelling.txt", "scripts/const_structs.checkpatch"),
    "Documentation/dev-tools/checkpatch.rst",
)


def apply_patches(tree, patches):
    for patch in patches:
        run("patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "-i", patch, cwd=tree)


def excerpt(series):
    given = workspace_for(series, "lab").own_source
    if not given and not shutil.which("apt-get"):
        pytest.skip(f"there is no apt-get to fetch Linux {series} with")
    return excerpts.of(given or source.debian_tarball(series), CHECKPATCH)


@pytest.fixture(scope="module")
def unpatched(series, tmp_path_factory):
    """The part of the series' source that the patches touch."""
    tree = tmp_path_factory.mktemp("linux")
    linux.extract(excerpt(series), sorted(excerpts.needed()), tree)
    patching.carry_out(patching.plan(tree, features(series), reverse=True))
    return tree


@pytest.fixture
def exact(series, unpatched):
    """The same, if it is what the series' folder was made on."""
    release, made_on = linux.dotted(linux.release_of(unpatched)), generating.context_release(series)
    if release != made_on or workspace_for(series, "lab").own_source:
        pytest.skip(f"patches/{series} was made on Debian's {made_on}, and this is another source")
    return unpatched


def features(series):
    return manifest.load().series[series].features


def differences(*trees):
    command = ["diff", "--recursive", "--exclude=.git", "--exclude=.pc", *trees]
    return subprocess.run(command, capture_output=True, text=True).stdout


def patched_copy(tree, series, copy):
    patching.carry_out(patching.plan(shutil.copytree(tree, copy), features(series), reverse=False))
    return copy


@pytest.mark.each_series
def test_checkpatch_finds_nothing(series, unpatched, tmp_path):
    tree = excerpt(series)
    folders = [*own_modules(), CIPHER_SOURCE]
    module = [file for folder in folders for file in sorted(folder.glob("*.[ch]"))]
    patches = [*manifest.patches_of_series(series), *lab_only(series)]
    generating.write_folder(tmp_path, generating.render(patches, unpatched))
    for file in [*patches_in(tmp_path), *module * ("dm-crypt" in features(series))]:
        command = ["perl", tree / CHECKPATCH[0], "--no-tree", "--strict"]
        command += ["--no-signoff"]  # only a person can sign off
        command += ["--ignore=FILE_PATH_CHANGES"]  # or be named in MAINTAINERS
        if b"+TRACE_EVENT(" in file.read_bytes():  # laid out as the kernel's own are
            command += ["--ignore=OPEN_ENDED_LINE,PARENTHESIS_ALIGNMENT"]
        if file.name == "compat.h":  # its job is to compare two constants
            command += ["--ignore=LINUX_VERSION_CODE,CONSTANT_COMPARISON"]
        if file.parent == CIPHER_SOURCE:  # it is linked into a program, and main.c uses libc
            command += ["--ignore=AVOID_EXTERNS,FUNCTION_ARGUMENTS"]
        if file in module:
            command += ["--file"]
        done = subprocess.run([*command, file], capture_output=True, text=True, cwd=tree)
        assert done.returncode == 0, done.stdout


@pytest.mark.each_series
def test_each_subsystems_patches_go_in_and_come_out_alone(series, unpatched, tmp_path):
    tree = shutil.copytree(unpatched, tmp_path / "tree")

    def changes(subsystem, reverse):
        plan = patching.plan(tree, [subsystem], reverse)
        patching.carry_out(plan)
        return plan.changing

    for name in features(series):
        assert [changes(name, reverse) for reverse in (False, False, True, True)] == [
            [name],
            [],
        ] * 2
        assert differences(unpatched, tree) == ""


def test_the_manuals_commands_patch_a_tree_and_restore_it(tmp_path):
    clean = tmp_path / "clean"
    clean.mkdir()
    linux.extract(excerpt(DEFAULT_SERIES), sorted(excerpts.needed()), clean)
    for page, commands in manual.pages_for(manual.Runner.TREE).items():
        tree = shutil.copytree(clean, tmp_path / page / "linux")
        for text in commands:
            manual.run(text, tree.parent)
            as_it_came = "--check" in text or "--reverse" in text
            assert (differences(clean, tree) == "") == as_it_came, text


@pytest.mark.each_series
def test_the_folder_is_what_generating_it_gives(series, exact, tmp_path):
    patches = generating.render(manifest.patches_of_series(series), exact)
    copy = shutil.copytree(series_dir(series), tmp_path / "folder")
    assert generating.write_folder(copy, patches) == []


@pytest.mark.each_series
def test_git_quilt_and_patch_give_the_tree_that_we_do(series, exact, tmp_path):
    patches = patches_in(series_dir(series))
    trees = [shutil.copytree(exact, tmp_path / tool) for tool in ("git", "quilt", "patch")]
    for words in (["init"], ["add", "--force", "--all"], ["commit", "-mLinux"], ["am", *patches]):
        git(trees[0], *words)
    run(
        "quilt",
        "--quiltrc=-",
        "push",
        "-a",
        "--fuzz=0",
        cwd=trees[1],
        env={"QUILT_PATCHES": str(series_dir(series))},
    )
    apply_patches(trees[2], patches)
    ours = patched_copy(exact, series, tmp_path / "ours")
    assert [differences(ours, tree) for tree in trees] == [""] * 3


def patch_as_0_1_0(tree, series, scratch):
    archive = (manifest.folder() / "retired/0.1.0.tar.xz").read_bytes()
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(scratch)
    if not (old := sorted(scratch.glob(f"{series}/*.patch"))):
        pytest.skip(f"0.1.0 had no patches for {series}")
    try:
        apply_patches(tree, old)
    except CommandError:
        pytest.skip("the patches of 0.1.0 do not fit this point release")


def patch_as_0_2_0(tree, series, scratch):
    with zipfile.ZipFile(manifest.folder() / "retired/0.2.0.zip") as archive:
        archive.extractall(scratch)
    patches = [patch for name in features(series) for patch in read_patches(name, scratch / name)]
    names = touched(patches)
    write_files(tree, names, fitting.apply(patches, linux.read(tree, names)))
    assert (tree / "net/ipv4/tcp_collapse/walk.c").exists()


@pytest.mark.each_series
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("release", [patch_as_0_1_0, patch_as_0_2_0])
def test_a_tree_that_an_earlier_release_patched(series, unpatched, release, reverse, tmp_path):
    tree = shutil.copytree(unpatched, tmp_path / "tree")
    release(tree, series, tmp_path / "release")
    patching.carry_out(patching.plan(tree, features(series), reverse))
    wanted = unpatched if reverse else patched_copy(unpatched, series, tmp_path / "fresh")
    assert differences(wanted, tree) == ""


@pytest.mark.parametrize("name", shipped())
def test_every_patch_belongs_to_a_subsystem(name):
    patches = patches_in(series_dir(name))
    in_order = [p for each in features(name) for p in patches if p.name[5:].startswith(f"{each}-")]
    assert in_order == patches


@pytest.mark.parametrize("parameter", ["skip_collapse_above", "inline_by_default"])
def test_only_the_lab_has_its_parameters(parameter):
    assert parameter in repr(lab_only())
    ours = [*data_dir().glob("patches/**/*.patch"), *data_dir().glob("patches/source/**/*")]
    assert not any(parameter in file.read_text() for file in ours if file.is_file())


def test_nothing_is_built_when_nothing_changed(series, capfd):
    current_kernel(series, "lab")
    log = workspace_for(series, "lab").log
    before, _ = log.stat().st_mtime_ns, capfd.readouterr()
    assert current_kernel(series, "lab").image.is_file()
    assert log.stat().st_mtime_ns == before
    assert capfd.readouterr().err == ""

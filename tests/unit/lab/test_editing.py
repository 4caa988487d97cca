# SPDX-License-Identifier: GPL-2.0-only
import subprocess

import pytest

from nostall.errors import NostallError
from nostall.lab.series import editing, generating
from nostall.lab.series.git import format_patches


def exported(tree, series):
    editing.commits(tree, series)
    return format_patches(tree, editing.base_tag(series))


def commit(tree, subject):
    identity = ["-c", "user.name=nostall", "-c", "user.email=tests@nostall.invalid"]
    subprocess.run(["git", *identity, "commit", "-qam", subject], cwd=tree, check=True)


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "patches"
    made.mkdir()
    (made / "series").touch()
    return made


@pytest.fixture
def tree(tmp_path, kernel_source, folder):
    made = tmp_path / "work"
    editing.create_tree(made, "6.12", kernel_source, folder)
    (made / "a.c").write_text("one\nedited\nthree\n")
    commit(made, "a: edit the middle")
    return made


def test_patches_come_back_byte_for_byte(tree, folder, kernel_source, tmp_path, monkeypatch):
    files = exported(tree, "6.12")
    generating.write_folder(folder, files)
    assert (folder / "series").read_text() == "0001-a-edit-the-middle.patch\n"

    settings = tmp_path / "gitconfig"
    settings.write_text("[diff]\nnoprefix = true\n[format]\nsubjectPrefix = MINE\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    editing.create_tree(tmp_path / "second", "6.12", kernel_source, folder)
    assert exported(tmp_path / "second", "6.12") == files
    assert generating.write_folder(folder, files) == []


def test_a_renamed_patch_replaces_the_old_file_and_others_stay(tree, folder):
    (folder / "0001-old-name.patch").touch()
    (folder / "notes.txt").touch()
    generating.write_folder(folder, exported(tree, "6.12"))
    names = sorted(path.name for path in folder.iterdir())
    assert names == ["0001-a-edit-the-middle.patch", "notes.txt", "series"]


def test_uncommitted_work_is_not_silently_left_out(tree):
    (tree / "b.c").write_text("forgotten\n")
    with pytest.raises(NostallError, match=r"(?s)uncommitted.*b\.c"):
        exported(tree, "6.12")


def test_an_existing_folder_is_not_overwritten(tree, folder, kernel_source):
    with pytest.raises(NostallError, match="exists already"):
        editing.create_tree(tree, "6.12", kernel_source, folder)


def test_a_foreign_tree_is_refused(kernel_source):
    with pytest.raises(NostallError, match="nostall kernel edit"):
        exported(kernel_source, "6.12")

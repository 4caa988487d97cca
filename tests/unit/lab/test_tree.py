# SPDX-License-Identifier: GPL-2.0-only
import pytest

from nostall.errors import CheckFailedError, NostallError
from nostall.kernel.folders import patches_in, series_dir
from nostall.kernel.patchset import read_patches
from nostall.lab.tree import sync_source


def edit(name, new, first_line="one"):
    return f"--- {name}\n@@ middle\n {first_line}\n-two\n+{new}\n three\n"


@pytest.fixture
def sync(kernel_source, own_source, tmp_path):
    def sync_to(hooks, files=None):
        patches = read_patches("tcp", own_source("tcp/01-slice", hooks, files).parent)
        sync_source(kernel_source, tmp_path / "originals", patches)

    return sync_to


def test_only_the_file_whose_patch_changed_is_rewritten(kernel_source, sync):
    sync(edit("a.c", "first") + edit("b.c", "same"))
    untouched = (kernel_source / "b.c").stat()
    sync(edit("a.c", "second") + edit("b.c", "same"))
    assert (kernel_source / "a.c").read_text() == "one\nsecond\nthree\n"
    assert (kernel_source / "b.c").stat().st_mtime_ns == untouched.st_mtime_ns


def test_a_dropped_edit_is_undone(kernel_source, sync):
    sync(edit("a.c", "changed"), {"d/new.c": "new\n"})
    assert (kernel_source / "d/new.c").read_text() == "new\n"
    sync(edit("b.c", "other"))
    assert (kernel_source / "a.c").read_text() == "one\ntwo\nthree\n"
    assert not (kernel_source / "d/new.c").exists()


def test_a_patch_that_does_not_fit_is_named_and_changes_nothing(kernel_source, sync):
    with pytest.raises(CheckFailedError, match=r"b\.c"):
        sync(edit("a.c", "fine") + edit("b.c", "lost", first_line="other"))
    assert (kernel_source / "a.c").read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_series_file_as_editors_save_it(tmp_path, encoding, newline):
    patches = [tmp_path / "b.c.patch", tmp_path / "a.c.patch"]
    for patch in patches:
        patch.touch()
    text = "b.c.patch # first\n\n# a comment\n\t a.c.patch "
    (tmp_path / "series").write_text(text, encoding=encoding, newline=newline)
    assert patches_in(tmp_path) == patches


def test_a_series_that_lists_a_missing_patch_is_refused(tmp_path):
    (tmp_path / "series").write_text("gone.patch\n")
    with pytest.raises(NostallError, match=r"gone\.patch"):
        patches_in(tmp_path)


def test_an_unknown_series_names_the_known_ones():
    with pytest.raises(NostallError, match=r"choose 5\.10 or 6\.1 or 6\.12 or 7\.3"):
        series_dir("../sysctl.d")

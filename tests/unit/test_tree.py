# SPDX-License-Identifier: GPL-2.0-only
import pytest

from nostall.errors import CheckFailedError, NostallError
from nostall.kernel.folders import patches_in, series_dir
from nostall.lab.tree import sync_patches


@pytest.fixture
def sync(kernel_source, tmp_path):
    return lambda *patches: sync_patches(kernel_source, tmp_path / "originals", patches)


def test_only_the_file_whose_patch_changed_is_rewritten(kernel_source, sync, make_patch):
    sync(make_patch("a.c", "first"), make_patch("b.c", "same"))
    untouched = (kernel_source / "b.c").stat()
    sync(make_patch("a.c", "second"), make_patch("b.c", "same"))
    assert (kernel_source / "a.c").read_text() == "one\nsecond\nthree\n"
    assert (kernel_source / "b.c").stat().st_mtime_ns == untouched.st_mtime_ns


def test_a_dropped_patch_is_undone(kernel_source, sync, make_patch, tmp_path):
    creation = tmp_path / "new.patch"
    creation.write_text(
        "diff --git a/d/new.c b/d/new.c\nnew file mode 100644\n"
        "--- /dev/null\n+++ b/d/new.c\n@@ -0,0 +1 @@\n+new\n"
    )
    sync(make_patch("a.c", "changed"), creation)
    assert (kernel_source / "d/new.c").read_text() == "new\n"
    sync()
    assert (kernel_source / "a.c").read_text() == "one\ntwo\nthree\n"
    assert not (kernel_source / "d/new.c").exists()


def test_a_patch_that_needs_fuzz_is_named_and_changes_nothing(kernel_source, sync, make_patch):
    with pytest.raises(CheckFailedError, match=r"(?s)b\.c\.patch does not apply.*Hunk #1"):
        sync(make_patch("a.c", "fine"), make_patch("b.c", "lost", first_line="other"))
    assert (kernel_source / "a.c").read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_series_file_as_editors_save_it(tmp_path, make_patch, encoding, newline):
    patches = [make_patch("b.c", "x"), make_patch("a.c", "y")]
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

# SPDX-License-Identifier: GPL-2.0-only
"""The format of the one source, and the choice among a hook's variants."""

import pytest

from nostall.errors import CheckFailedError, NostallError
from nostall.kernel import fitting, manifest
from nostall.kernel.patchset import Patch, parse_hooks
from nostall.kernel.state import Has, State


def hooks(text):
    return [Patch("tcp", "01-x", "", "", "", {}, parse_hooks(f"--- f\n{text}", "hooks"))]


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("@@ h\n a\n+1\n@@ h\n b\n+2\n", "a\nb\n", "a\n1\nb\n"),
        ("@@ h\n a\n+1\n@@ h\n b\n+2\n", "b\n", "b\n2\n"),
        ("@@ h\n a\n+1\n@@ h\n b\n+2\n", "a\nb\na\n", "a\nb\n2\na\n"),
        ("@@ h\n a\n+1\n@@ other\n b\n+2\n", "a\nb\n", "a\n1\nb\n2\n"),
        ("@@ h\n a\n+1\n", "not a\na\na too\n", "not a\na\n1\na too\n"),
        ("@@ h\n a\n+1\n b\n@@ h\n z\n", "z\n", "z\n"),
        ("@@ h\n a\n+1\n b\n@@ h\n z\n", "a\nb\nz\n", "a\n1\nb\nz\n"),
        ("# why\n@@ h\n+1\n# more\n\n a\n", "a\n\na\n", "a\n1\n\na\n"),
        ("@@ h\n-a\n+b\n", "\f\r\n\udcff\na\n", "\f\r\n\udcff\nb\n"),
    ],
)
def test_the_first_variant_with_exactly_one_place_wins_and_comes_out_again(source, before, after):
    assert fitting.apply(hooks(source), {"f": before}) == {"f": after}
    assert fitting.origins(hooks(source), {"f": after}) == {"f": {before}}


def test_there_is_no_fuzz_and_every_misfit_is_named():
    with pytest.raises(fitting.DoesNotFitError) as refusal:
        fitting.apply(hooks("@@ near\n \tb\n+1\n@@ twice\n a\n a\n+2\n"), {"f": "a\na\na\n b\n"})
    assert refusal.value.misfits == [
        'tcp/01-x: f: the hook "near" finds no place',
        'tcp/01-x: f: the hook "twice" finds 2 places, not one',
    ]


def test_reversing_does_not_guess_between_two_originals():
    origins = fitting.origins(hooks("@@ h\n-a\n+c\n@@ h\n-b\n+c\n"), {"f": "c\n"})
    with pytest.raises(CheckFailedError, match="do not tell what f held"):
        State(Has.CURRENT, origins).unpatched()


def test_what_a_kernel_has_by_itself_is_no_trace_of_ours():
    assert fitting.traces(hooks("@@ h\n a\n+Slice\n"), {"f": "a\nSlice\n"}, ["slice"]) == ["f"]
    assert fitting.traces(hooks("@@ h\n-8\n+9\n"), {"f": "9\n"}, ["slice"]) == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("@@ h\n a\n", "hooks:1: expected `--- PATH`"),
        ("--- f\n+a\n", "hooks:2: expected"),
        ("--- f\n@@ h\n a\n\tb\n", "hooks:4: expected"),
        ("--- f\n@@ h\n+a\n", "hooks:2: nothing places this hunk"),
        ("--- ../f\n", "hooks:1: give a path from"),
        ("--- /f\n", "hooks:1: give a path from"),
    ],
)
def test_a_mistake_in_a_hooks_file_is_named_by_its_line(text, complaint):
    with pytest.raises(NostallError, match=complaint):
        parse_hooks(text, "hooks")


def test_a_message_without_its_headers_is_refused(own_source):
    (own_source("tcp/02-new") / "message").write_text("Subject: no date\n")
    with pytest.raises(NostallError, match="02-new/message must have a Date"):
        manifest.patches_of("tcp")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_the_source_as_editors_save_it(own_source, newline):
    plain = manifest.patches_of("tcp")
    for file in (manifest.folder() / "series.toml", *manifest.folder().glob("source/tcp/*/*")):
        file.write_bytes(file.read_text().replace("\n", newline).encode("utf-8-sig"))
    assert manifest.patches_of("tcp") == plain

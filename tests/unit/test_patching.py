# SPDX-License-Identifier: GPL-2.0-only
"""`nostall kernel patch`, with made-up patches. tests/lab has the real ones."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.cli.kernel import kernel
from nostall.errors import CheckFailedError, NostallError
from nostall.kernel import folders as series


@pytest.fixture
def patch(kernel_source, make_patch, monkeypatch):
    patches = {"tcp": [make_patch("a.c", "sliced")], "dm-crypt": [make_patch("b.c", "inline")]}
    monkeypatch.setattr(series, "patches_for", lambda _, subsystem: patches[subsystem])

    def invoke(*flags):
        arguments = ["patch", str(kernel_source), *flags]
        return CliRunner().invoke(kernel, arguments, catch_exceptions=False).output

    return invoke


def files(tree):
    return {path.name: (path.read_text(), path.stat().st_mode) for path in tree.iterdir()}


def test_apply_again_and_reverse(kernel_source, patch):
    (kernel_source / "a.c").chmod(0o440)
    before = files(kernel_source)
    assert "tcp: would be applied" in patch("--check")
    assert "tcp: not applied" in patch("--reverse")
    assert files(kernel_source) == before
    assert "untested on Linux 6.12.1" in patch("--only=tcp")
    assert files(kernel_source) == before | {"a.c": ("one\nsliced\nthree\n", before["a.c"][1])}
    assert patch().startswith("tcp: already applied\ndm-crypt: applied\n")
    assert patch("--reverse") == "tcp: removed\ndm-crypt: removed\n"
    assert files(kernel_source) == before


@pytest.mark.parametrize("flags", [(), ("--check",), ("--reverse",)])
def test_one_hunk_that_does_not_fit_is_named_and_nothing_changes(kernel_source, patch, flags):
    (kernel_source / "b.c").write_text("other\ntwo\nthree\n")
    before = files(kernel_source)
    with pytest.raises(CheckFailedError, match=r"(?s)b\.c\.patch.*Hunk #1 FAILED.*unchanged"):
        patch(*flags)
    assert files(kernel_source) == before


def test_a_missing_file_is_named(kernel_source, patch):
    (kernel_source / "b.c").unlink()
    with pytest.raises(CheckFailedError, match=r"(?s)can't find file.*b\.c"):
        patch()


def test_a_full_disk_changes_nothing(kernel_source, patch, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, content):
        write(path, content)
        if "b.c" in path.name:
            raise OSError(28, "No space left on device")

    before = files(kernel_source)
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(NostallError, match="No space left"):
        patch()
    assert files(kernel_source) == before


@pytest.mark.parametrize(
    ("version", "nearest"), [((5, 15), "6.1"), ((6, 8), "6.12"), ((6, 19), "7.3")]
)
def test_the_nearest_series(monkeypatch, version, nearest):
    monkeypatch.setattr(series, "shipped", lambda: ["6.1", "6.12", "7.3"])
    assert series.nearest(*version) == nearest

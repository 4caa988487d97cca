# SPDX-License-Identifier: GPL-2.0-only
"""`nostall kernel patch`, with made-up patches. tests/lab has the real ones."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from killing import finishes
from nostall.cli.kernel import kernel
from nostall.errors import CheckFailedError, NostallError
from nostall.files import create
from nostall.kernel import folders as series
from nostall.kernel import journal, manifest, retired
from nostall.kernel.patchset import Patch, parse_hooks


@pytest.fixture
def patch(kernel_source, own_source):
    def invoke(*flags):
        arguments = ["patch", str(kernel_source), *flags]
        return CliRunner().invoke(kernel, arguments, catch_exceptions=False).output

    return invoke


def files(tree):
    found = {str(path.relative_to(tree)): path for path in tree.rglob("*")}
    return {name: (p.is_file() and p.read_text(), p.stat().st_mode) for name, p in found.items()}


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


def test_aesni_goes_in_only_on_request_and_comes_out_with_the_rest(
    own_source, kernel_source, patch, monkeypatch
):
    folder = own_source(
        "aesni/01-units", "--- b.c\n@@ first\n+units\n one\n", {"units.h": "units\n"}
    )
    shutil.copy(Path(__file__).parents[3] / "patches/series.toml", folder.parents[2])
    monkeypatch.setattr("nostall.cli.kernel.ON_REQUEST", ("aesni",))
    before = files(kernel_source)
    assert "aesni" not in patch()
    assert not (kernel_source / "units.h").exists()
    assert patch("--only", "aesni").startswith("aesni: applied\n")
    assert patch("--reverse") == "tcp: removed\ndm-crypt: removed\naesni: removed\n"
    assert files(kernel_source) == before


@pytest.mark.parametrize("flags", [(), ("--check",), ("--reverse",)])
def test_one_hunk_that_does_not_fit_is_named_and_nothing_changes(kernel_source, patch, flags):
    (kernel_source / "b.c").write_text("other\ntwo\nthree\n")
    before = files(kernel_source)
    with pytest.raises(CheckFailedError, match=r'(?s)01-inline: b\.c: .*"middle".*unchanged'):
        patch(*flags)
    assert files(kernel_source) == before


def test_a_missing_file_is_named(kernel_source, patch):
    (kernel_source / "b.c").unlink()
    with pytest.raises(CheckFailedError, match=r"there is no b\.c"):
        patch()


def test_a_full_disk_changes_nothing(kernel_source, patch, monkeypatch):
    write = create

    def fill_up(path, content, metadata, **options):
        write(path, content, metadata)
        if "b.c" in path.name:
            raise OSError(28, "No space left on device")

    before = files(kernel_source)
    monkeypatch.setattr("nostall.files.create", fill_up)
    with pytest.raises(NostallError, match="No space left"):
        patch()
    assert files(kernel_source) == before


def test_the_advice_after_a_misfit_works(kernel_source, patch):
    (kernel_source / "b.c").write_text("other\n")
    with pytest.raises(CheckFailedError) as refusal:
        patch()
    (advice,) = re.findall(r"add (--only \S+)\.", str(refusal.value))
    assert patch(*advice.split()).startswith("tcp: applied\n")


@pytest.fixture
def with_new_files(own_source):
    new = {"net/new.c": "new\n", "tools/t/test.sh": "#!/bin/sh\n", "Documentation/new.rst": "Hi\n"}
    hooks = "--- net/new.c\n@@ more\n new\n+more\n--- Documentation/index\n@@ list\n old\n+new\n"
    own_source("tcp/02-add", "--- a.c\n@@ last\n three\n+four\n", new)
    own_source("tcp/03-extend", hooks)


@pytest.mark.usefixtures("with_new_files")
@pytest.mark.parametrize("whole", [True, False])
def test_new_files_come_and_go_and_stripped_folders_stay_away(kernel_source, patch, whole):
    if whole:
        for name in ("Documentation/index", "tools/Makefile"):
            (kernel_source / name).parent.mkdir()
            (kernel_source / name).write_text("old\n")
    before = files(kernel_source)
    patch()
    assert (kernel_source / "net/new.c").read_text() == "new\nmore\n"
    assert not os.access(kernel_source / "net/new.c", os.X_OK)
    assert os.access(kernel_source / "tools/t/test.sh", os.X_OK) == whole
    assert (kernel_source / "Documentation").exists() == whole
    assert patch().startswith("tcp: already applied")
    patch("--reverse")
    assert files(kernel_source) == before


@pytest.mark.usefixtures("with_new_files")
def test_a_full_disk_leaves_no_new_folder(kernel_source, patch, monkeypatch):
    def fill_up(path, content, metadata, **options):
        if "new.c" in path.name:
            raise OSError(28, "No space left on device")
        path.touch()

    before = files(kernel_source)
    monkeypatch.setattr("nostall.files.create", fill_up)
    with pytest.raises(NostallError, match="No space left"):
        patch()
    assert files(kernel_source) == before


@pytest.mark.usefixtures("with_new_files")
@pytest.mark.parametrize("flags", [(), ("--reverse",)])
@pytest.mark.parametrize(
    ("name", "text"), [("net/new.c", None), ("net/new.c", "edited\n"), ("a.c", "one\ntwo\nthree\n")]
)
def test_a_half_patched_tree_is_named_as_such(kernel_source, patch, name, text, flags):
    patch()
    (kernel_source / name).write_text(text) if text else (kernel_source / name).unlink()
    before = files(kernel_source)
    with pytest.raises(CheckFailedError, match="half-patched"):
        patch(*flags)
    assert files(kernel_source) == before


@pytest.mark.usefixtures("with_new_files")
@pytest.mark.parametrize("killed", [(), ("--reverse",)])
@pytest.mark.parametrize("then", [(), ("--reverse",)])
def test_after_a_kill_before_any_write_the_next_run_ends_whole(kernel_source, patch, killed, then):
    wholes = {("--reverse",): files(kernel_source)}
    patch()
    wholes[()] = files(kernel_source)
    halfway = 0
    for point in itertools.count():
        patch(*[] if killed else ["--reverse"])
        done = finishes(lambda: int(not patch(*killed)), point)
        halfway += (found := files(kernel_source)) not in wholes.values()
        patch("--check", *then)
        assert files(kernel_source) == found
        patch(*then)
        assert files(kernel_source) == wholes[then], point
        if done:
            break
    assert halfway >= 10


def test_a_killed_runs_note_does_not_overwrite_later_edits(kernel_source, patch):
    for point in itertools.count():
        assert not finishes(lambda: int(not patch()), point)
        if (kernel_source / journal.NAME).exists():
            break
    (kernel_source / "a.c").write_text("one\ntwo\nthree\nmine\n")
    patch()
    assert (kernel_source / "a.c").read_text() == "one\nsliced\nthree\nmine\n"
    assert sorted(files(kernel_source)) == ["Makefile", "a.c", "b.c"]


def test_another_patchs_sysctl_of_the_same_name_is_recognised(kernel_source, patch):
    (kernel_source / "a.c").write_text('one\ntwo\nthree\n.procname = "tcp_collapse_max_bytes",\n')
    with pytest.raises(
        CheckFailedError, match=r"a\.c has another patch's tcp_collapse_max.*XanMod"
    ):
        patch()


def test_an_earlier_releases_patches_are_upgraded_or_removed(kernel_source, patch, monkeypatch):
    old = Patch("tcp", "", "", "", "", {}, parse_hooks("--- c.c\n@@ x\n kept\n+old\n", ""))
    monkeypatch.setattr(retired, "patch_sets", lambda feature: [[old]] * (feature == "tcp"))
    (kernel_source / "c.c").write_text("kept\n")
    before = files(kernel_source)
    (kernel_source / "c.c").write_text("kept\nold\n")
    assert patch("--reverse") == "tcp: removed\ndm-crypt: not applied\n"
    assert files(kernel_source) == before
    (kernel_source / "c.c").write_text("kept\nold\n")
    assert patch("--check").startswith("tcp: would be upgraded\n")
    assert patch().startswith("tcp: upgraded\ndm-crypt: applied\n")
    assert (kernel_source / "c.c").read_text() == "kept\n"
    assert "sliced" in (kernel_source / "a.c").read_text()


def test_a_copy_made_of_links_is_patched_and_its_original_is_not(kernel_source, patch):
    original = kernel_source.rename(kernel_source.with_name("original"))
    before = files(original)
    subprocess.run(["cp", "-rs", original, kernel_source], check=True)
    (kernel_source / ".a.c.nostall").symlink_to(original / "b.c")
    patch()
    assert "sliced" in (kernel_source / "a.c").read_text()
    assert files(original) == before


def test_a_link_within_the_tree_stays_a_link(kernel_source, patch):
    (kernel_source / "a.c").rename(kernel_source / "real.c")
    (kernel_source / "a.c").symlink_to("real.c")
    patch()
    assert (kernel_source / "a.c").is_symlink()
    assert "sliced" in (kernel_source / "real.c").read_text()


@pytest.mark.usefixtures("with_new_files")
@pytest.mark.parametrize("flags", [(), ("--check",)])
def test_a_folder_that_leads_out_of_the_tree_is_refused(kernel_source, patch, tmp_path, flags):
    (tmp_path / "outside").mkdir()
    (kernel_source / "net").symlink_to(tmp_path / "outside")
    before = files(kernel_source)
    with pytest.raises(NostallError, match="net leads out of the tree"):
        patch(*flags)
    assert (files(kernel_source), files(tmp_path / "outside")) == (before, {})


def test_it_says_how_far_each_feature_was_tested(patch):
    with (manifest.folder() / "series.toml").open("a") as file:
        file.write('"6.12.1" = { from = "sid", tcp = "booted", dm-crypt = "compiled" }\n')
    assert "Your own tree" not in patch("--only=tcp")
    output = patch()
    assert "tcp patches were booted and passed the tests on Debian's 6.12.1" in output
    assert "dm-crypt patches were compiled on Debian's 6.12.1, but never booted" in output
    assert "Your own tree" in output


@pytest.mark.parametrize(
    ("version", "nearest"), [((5, 15), "6.1"), ((6, 8), "6.12"), ((6, 19), "7.3")]
)
def test_the_nearest_series(monkeypatch, version, nearest):
    monkeypatch.setattr(series, "shipped", lambda: ["6.1", "6.12", "7.3"])
    assert series.nearest(*version) == nearest

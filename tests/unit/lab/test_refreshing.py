# SPDX-License-Identifier: GPL-2.0-only
"""`nostall kernel edit` and `refresh`: from the one source to commits, and back."""

import random
import shutil

import pytest
from click.testing import CliRunner

from nostall.cli.kernel import kernel
from nostall.errors import CheckFailedError, NostallError
from nostall.kernel import fitting, folders, manifest
from nostall.kernel.patchset import Patch, parse_hooks
from nostall.lab.series.git import git
from nostall.lab.series.rehooking import rehook

HOOKS = "--- b.c\n# Why here.\n@@ call\n elsewhere\n+inline\n@@ call\n two\n+inline\n"


def nostall(*words):
    return CliRunner().invoke(kernel, list(map(str, words)), catch_exceptions=False).output


@pytest.fixture
def tree(own_source, kernel_source, tmp_path, cache):
    (cache / "sources").mkdir(parents=True)
    for series in folders.shipped():
        shutil.make_archive(
            cache / f"sources/linux-source-{series}", "xztar", tmp_path, kernel_source.name
        )
    own_source("dm-crypt/01-inline", HOOKS, {"new.c": "new\n", "tools/absent.sh": "#!/bin/sh\n"})
    nostall("generate")
    nostall("edit", tmp_path / "work")
    return tmp_path / "work"


def the_source():
    root = manifest.folder() / "source"
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes().decode() for path in files}


def amend(tree, name, text):
    (tree / name).write_text(text)
    git(tree, "commit", "--all", "--amend", "--no-edit")


def test_with_no_edit_nothing_changes(tree):
    before = the_source()
    assert nostall("refresh", tree, "--check") == nostall("refresh", tree) == ""
    assert the_source() == before


def test_an_edit_reaches_the_source_the_other_variants_and_every_folder(tree):
    before = the_source()
    amend(tree, "b.c", "one\ntwo\nbetter\nthree\n")
    amend(tree, "new.c", "newer\n")
    with pytest.raises(CheckFailedError, match="without --check"):
        nostall("refresh", tree, "--check")
    assert the_source() == before

    assert "7.3/0002-dm-crypt-inline.patch" in nostall("refresh", tree)
    assert the_source() == before | {
        "dm-crypt/01-inline/hooks": HOOKS.replace("inline", "better"),
        "dm-crypt/01-inline/files/new.c": "newer\n",
    }
    assert "+better" in (folders.series_dir("6.1") / "0002-dm-crypt-inline.patch").read_text()
    assert nostall("refresh", tree, "--check") == ""


def test_a_variant_that_cannot_follow_is_named(tree, own_source):
    (manifest.folder() / "source/dm-crypt/01-inline/hooks").write_text(
        HOOKS.replace("+in", "+x", 1)
    )
    amend(tree, "b.c", "one\ntwo\nbetter\nthree\n")
    with pytest.raises(CheckFailedError, match=r"dm-crypt/01-inline: b\.c: call"):
        nostall("refresh", tree)
    assert "+better" in the_source()["dm-crypt/01-inline/hooks"]


def test_a_reworded_commit_keeps_its_variants_and_a_new_one_gets_a_folder(tree):
    git(tree, "commit", "--amend", "--message=dm-crypt: reworded\n\nA better reason.")
    (tree / "a.c").write_text("one\nsliced\nthree\nfour\n")
    git(tree, "commit", "--all", "--message=tcp: count to four")
    nostall("refresh", tree)
    now = the_source()
    assert now["dm-crypt/01-inline/hooks"] == HOOKS
    assert now["dm-crypt/01-inline/message"].endswith("dm-crypt: reworded\n\nA better reason.\n")
    assert now["tcp/02-count-to-four/hooks"] == "--- a.c\n@@ edit-1\n three\n+four\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["commit", "--allow-empty", "--message=fixup! tcp: slice"], "names no feature"),
        (["reset", "--hard", "HEAD^"], "no commit for dm-crypt"),
    ],
)
def test_commits_that_make_no_source_change_nothing(tree, words, complaint):
    before = the_source()
    git(tree, *words)
    with pytest.raises(NostallError, match=complaint):
        nostall("refresh", tree)
    assert the_source() == before


def test_a_port_by_hand_becomes_a_variant(tree, kernel_source, tmp_path):
    moved_on, port = shutil.copytree(kernel_source, tmp_path / "moved-on"), tmp_path / "port"
    (moved_on / "b.c").write_text("one\n2\nthree\n")
    with pytest.raises(CheckFailedError, match="git am --continue"):
        nostall("edit", port, "--source", moved_on)
    (port / "b.c").write_text("one\n2\ninline\nthree\n")
    (port / "b.c.rej").unlink()
    git(port, "add", "--all")
    git(port, "am", "--continue")
    nostall("refresh", port)
    assert the_source()["dm-crypt/01-inline/hooks"] == f"{HOOKS}@@ call\n 2\n+inline\n three\n"


@pytest.mark.parametrize("seed", range(100))
def test_rewritten_hooks_make_exactly_the_edit(seed):
    chance = random.Random(seed)

    def edited(text):
        lines = text.splitlines(keepends=True)
        for _ in range(3):
            at = chance.randrange(len(lines))
            new = [
                f"{chance.choice(['}', '', chance.random()])}\n" for _ in range(chance.randrange(3))
            ]
            lines[at : at + chance.randrange(3)] = new
        return "".join(lines)

    before = "".join(f"{chance.choice(['}', '', n, n])}\n" for n in range(40))
    hooks, after = "", before
    for _ in range(3):
        after = edited(after)
        hooks, _ = rehook(hooks, {"f": (before, after)})
        patch = Patch("tcp", "", "", "", "", {}, parse_hooks(hooks, "hooks"))
        assert fitting.apply([patch], {"f": before}) == {"f": after}

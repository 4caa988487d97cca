# SPDX-License-Identifier: GPL-2.0-only
"""From patch files to a git tree that a developer edits, and back."""

import tempfile
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.kernel.folders import patches_in
from nostall.lab import source
from nostall.lab.series.git import git
from nostall.progress import say


def base_tag(series: str) -> str:
    return f"nostall-base-{series}"


def refuse_existing(tree: Path) -> None:
    if tree.exists():
        raise NostallError(f"{tree} exists already: name a new folder")


def create_tree(tree: Path, series: str, kernel_source: Path, patch_folder: Path) -> None:
    """Make a git repository of the source, with one commit for each patch on top."""
    refuse_existing(tree)
    patches = patches_in(patch_folder)
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        work = Path(scratch, "linux")
        source.unpack(kernel_source, series, work)
        say("Committing the source")
        git(work, "init", "--initial-branch=nostall")
        # Otherwise the developer's first commit packs the whole kernel, which takes minutes.
        git(work, "config", "gc.auto", "0")
        git(work, "add", "--force", "--all")
        git(work, "commit", "--quiet", f"--message=Linux {series}")
        git(work, "tag", base_tag(series))
        work.rename(tree)
    if patches:
        try:
            git(tree, "am", "--reject", *patches)
        except process.CommandError as error:
            raise CheckFailedError(
                f"{error}\nIn {tree}, apply the .rej files by hand, then `git am --continue`."
            ) from None


def commits(tree: Path, series: str) -> list[str]:
    """Those on top of the tree's base, oldest first."""
    tag = base_tag(series)
    if not (tree / ".git").exists() or not git(tree, "tag", "--list", tag):
        raise NostallError(f"{tree} has no tag {tag}: make a tree with `nostall kernel edit`")
    if any((tree / ".git" / state).exists() for state in ("rebase-apply", "rebase-merge")):
        raise NostallError(f"{tree} is in the middle of `git am` or a rebase: finish that first")
    if changes := git(tree, "status", "--porcelain"):
        raise NostallError(f"{tree} has uncommitted changes: commit them first.\n{changes}")
    if not (found := git(tree, "rev-list", "--reverse", f"{tag}..").split()):
        raise NostallError(f"{tree} has no commit after {tag}: check out the branch with them")
    return found

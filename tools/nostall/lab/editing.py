# SPDX-License-Identifier: GPL-2.0-only
"""From patch files to a git tree that a developer edits, and back."""

import os
import tempfile
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.files import write_if_changed
from nostall.kernel.folders import patches_in
from nostall.lab import source
from nostall.progress import say

# Nobody's git settings may change the bytes of a patch.
PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_COMMITTER_NAME": "nostall",
    "GIT_COMMITTER_EMAIL": "patches@nostall.invalid",
}


def _git(tree: Path, *arguments: process.Argument) -> str:
    return process.run("git", "-c", "gc.auto=0", *arguments, cwd=tree, env=PLAIN_GIT)


def _base_tag(series: str) -> str:
    return f"nostall-base-{series}"


def create_tree(tree: Path, series: str, kernel_source: Path, patch_folder: Path) -> None:
    """Make a git repository of the source, with one commit for each patch on top."""
    if tree.exists():
        raise NostallError(f"{tree} exists already: name a new folder")
    patches = patches_in(patch_folder)
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        work = Path(scratch, "linux")
        source.unpack(kernel_source, series, work, Path(scratch, "log"))
        say("Committing the source")
        _git(work, "init", "--initial-branch=nostall")
        # Otherwise the developer's first commit packs the whole kernel, which takes minutes.
        _git(work, "config", "gc.auto", "0")
        _git(work, "add", "--force", "--all")
        author = "{GIT_COMMITTER_NAME} <{GIT_COMMITTER_EMAIL}>".format_map(PLAIN_GIT)
        _git(work, "commit", "--quiet", f"--author={author}", f"--message=Linux {series}")
        _git(work, "tag", _base_tag(series))
        work.rename(tree)
    if patches:
        try:
            _git(tree, "am", "--reject", *patches)
        except process.CommandError as error:
            raise CheckFailedError(
                f"{error}\nIn {tree}, apply the .rej files by hand, then `git am --continue`."
            ) from None


def export_patches(tree: Path, series: str) -> dict[str, bytes]:
    """The files of a patch folder, made from the commits on top of the tree's base."""
    tag = _base_tag(series)
    if not (tree / ".git").exists() or not _git(tree, "tag", "--list", tag):
        raise NostallError(f"{tree} has no tag {tag}: make a tree with `nostall kernel edit`")
    if any((tree / ".git" / state).exists() for state in ("rebase-apply", "rebase-merge")):
        raise NostallError(f"{tree} is in the middle of `git am` or a rebase: finish that first")
    if changes := _git(tree, "status", "--porcelain"):
        raise NostallError(f"{tree} has uncommitted changes: commit them first.\n{changes}")
    with tempfile.TemporaryDirectory() as scratch:
        _git(
            *(tree, "format-patch", "--zero-commit", "--no-signature", "--no-numbered"),
            *("--abbrev=12", "--diff-algorithm=histogram", f"--output-directory={scratch}", tag),
        )
        files = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    if not files:
        raise NostallError(f"{tree} has no commit after {tag}: check out the branch with them")
    return {**files, "series": "".join(f"{name}\n" for name in files).encode()}


def stale_files(folder: Path, wanted: dict[str, bytes]) -> list[str]:
    present = {
        path.name: path.read_bytes()
        for path in folder.iterdir()
        if path.suffix == ".patch" or path.name == "series"
    }
    return sorted(name for name in {*present, *wanted} if present.get(name) != wanted.get(name))


def write_patches(folder: Path, wanted: dict[str, bytes]) -> None:
    for name, content in wanted.items():
        write_if_changed(folder / name, content)
    for name in stale_files(folder, wanted):
        (folder / name).unlink()

# SPDX-License-Identifier: GPL-2.0-only
"""Running git so that nobody's settings change the bytes of a patch."""

import os
import tempfile
from pathlib import Path

from nostall import process
from nostall.text import decode

PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "nostall" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "patches@nostall.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def git(tree: Path, *arguments: process.Argument, stdin: str = "") -> str:
    return process.run("git", "-c", "gc.auto=0", *arguments, stdin=stdin, cwd=tree, env=PLAIN_GIT)


def format_patches(tree: Path, base: str) -> dict[str, bytes]:
    """A patch for each commit after `base`, by git's name for it."""
    with tempfile.TemporaryDirectory() as scratch:
        git(
            *(tree, "format-patch", "--zero-commit", "--no-signature", "--no-numbered"),
            *("--abbrev=12", "--diff-algorithm=histogram", f"--output-directory={scratch}", base),
        )
        return {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}


def read_blob(tree: Path, commit: str, path: str) -> str:
    """By way of a file: a pipe's text would lose carriage returns, and bytes that are not UTF-8."""
    blob = git(tree, "rev-parse", f"{commit}:{path}").strip()
    copy = tree / git(tree, "unpack-file", blob).strip()
    try:
        return decode(copy.read_bytes())
    finally:
        copy.unlink()

# SPDX-License-Identifier: GPL-2.0-only
"""Keeping a cached kernel tree equal to its source plus the current patches."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError
from nostall.files import write_atomically, write_if_changed
from nostall.kernel.series import touched_files

ABSENT = ".absent"


class MisfitError(CheckFailedError):
    """`detail` names the patch, and the hunks that found no place."""

    def __init__(self, patch: Path, output: str) -> None:
        self.detail = f"{patch.name} does not apply:\n{output}"
        super().__init__(f"{self.detail}\nUse unpatched source of a release that the README lists.")


def apply_patches(folder: Path, patches: Sequence[Path], *, reverse: bool = False) -> None:
    for patch in reversed(patches) if reverse else patches:
        try:
            # With fuzz, a hunk can land in the wrong function.
            process.run(
                *("patch", "--strip=1", "--fuzz=0", "--force", "--get=0", *["--reverse"] * reverse),
                *("--no-backup-if-mismatch", "--reject-file=-", f"--input={patch}"),
                cwd=folder,
            )
        except process.CommandError as error:
            raise MisfitError(patch, _failures(error.stdout) or str(error)) from None


def _failures(output: str) -> str:
    """Of what patch printed, the files that had a failure."""
    files = re.split(r"(?m)^(?=patching file|can't find file)", output)
    lines = "".join(text for text in files if "FAILED" in text or "can't find" in text).splitlines()
    return "\n".join(f"  {line}" for line in lines if " succeeded " not in line)


def sync_patches(tree: Path, originals: Path, patches: Sequence[Path]) -> None:
    """Bring `tree` to source + `patches`, rewriting only the files that differ.

    `originals` keeps each file as it was before any patch touched it, or a marker if there was
    none. It is written first, so an interruption at any point is repaired by the next call.
    """
    for name in set().union(*map(touched_files, patches)):
        saved, marker = originals / name, originals / (name + ABSENT)
        if not saved.exists() and not marker.exists():
            if (tree / name).exists():
                write_atomically(saved, (tree / name).read_bytes())
            else:
                write_atomically(marker, b"")

    originals.mkdir(exist_ok=True)
    names = [
        str(path.relative_to(originals)).removesuffix(ABSENT)
        for path in originals.rglob("*")
        if path.is_file()
    ]
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch)
        shutil.copytree(originals, staged, dirs_exist_ok=True)
        apply_patches(staged, patches)
        for name in names:
            if (staged / name).exists():
                write_if_changed(tree / name, (staged / name).read_bytes())
            else:
                (tree / name).unlink(missing_ok=True)

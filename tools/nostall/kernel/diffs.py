# SPDX-License-Identifier: GPL-2.0-only
"""Applying patch files."""

import re
from collections.abc import Sequence
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError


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

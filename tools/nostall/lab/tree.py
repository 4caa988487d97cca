# SPDX-License-Identifier: GPL-2.0-only
"""Keeping a cached kernel tree equal to its source plus the current patches."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nostall.files import write_atomically, write_if_changed
from nostall.kernel.diffs import apply_patches
from nostall.kernel.folders import touched_files

ABSENT = ".absent"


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

# SPDX-License-Identifier: GPL-2.0-only
"""The patches of earlier releases, kept so that a tree with them can be upgraded or restored."""

from __future__ import annotations

import functools
import io
import re
import tarfile
import zipfile
from collections import defaultdict
from typing import TYPE_CHECKING

from nostall.kernel import manifest
from nostall.kernel.patchset import Hook, Patch, Variant, lines_of, read_patches
from nostall.text import decode

if TYPE_CHECKING:
    from nostall.resources import Traversable


@functools.cache
def patch_sets(feature: str) -> list[list[Patch]]:
    """The newest release's first."""
    archives = sorted((manifest.folder() / "retired").iterdir(), key=str, reverse=True)
    readers = {"zip": _from_source, "xz": _from_diffs}
    return [each for file in archives for each in readers[file.name.split(".")[-1]](file, feature)]


def _from_source(archive: Traversable, feature: str) -> list[list[Patch]]:
    """A release's patches/source, which served every series."""
    contents = zipfile.ZipFile(io.BytesIO(archive.read_bytes()))
    contents.filename = str(archive)  # a path inside it needs one for its own name
    folder = zipfile.Path(contents, f"{feature}/")
    return [read_patches(feature, folder)] if folder.exists() else []


def _from_diffs(archive: Traversable, feature: str) -> list[list[Patch]]:
    """0.1.0 had a folder of git patches for each series."""
    sets = defaultdict(list)
    with tarfile.open(fileobj=io.BytesIO(archive.read_bytes())) as tar:
        for member in sorted(tar.getnames()):
            series, _, name = member.rpartition("/")
            if re.match(rf"\d+-{feature}-", name) and (file := tar.extractfile(member)):
                patch = Patch(feature, name, "", "", "", {}, hooks_of(decode(file.read())))
                sets[series].append(patch)
    return list(sets.values())


def hooks_of(diff: str) -> tuple[Hook, ...]:
    """Each hunk of a git patch that only edits files, as a hook with one variant."""
    hooks = []
    for section in re.split(r"(?m)^diff --git a/", diff)[1:]:
        for hunk in re.split(r"(?m)^@@ ", section)[1:]:
            heading, *lines = lines_of(hunk)
            hooks.append(Hook(section.split()[0], heading, (Variant(tuple(lines)),)))
    return tuple(hooks)

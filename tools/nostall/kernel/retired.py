# SPDX-License-Identifier: GPL-2.0-only
"""The patches of earlier releases, kept so that a tree with them can be upgraded or restored."""

from __future__ import annotations

import functools
import io
import re
import tarfile
from collections import defaultdict

from nostall.kernel import manifest
from nostall.kernel.patchset import Hook, Patch, Variant, lines_of
from nostall.text import decode


@functools.cache
def patch_sets(feature: str) -> list[list[Patch]]:
    """One list for each series of each release."""
    sets = defaultdict(list)
    for archive in (manifest.folder() / "retired").iterdir():
        with tarfile.open(fileobj=io.BytesIO(archive.read_bytes())) as tar:
            for member in sorted(tar.getnames()):
                series, _, name = member.rpartition("/")
                if re.match(rf"\d+-{feature}-", name) and (file := tar.extractfile(member)):
                    patch = Patch(feature, name, "", "", "", {}, hooks_of(decode(file.read())))
                    sets[archive.name, series].append(patch)
    return list(sets.values())


def hooks_of(diff: str) -> tuple[Hook, ...]:
    """Each hunk of a git patch that only edits files, as a hook with one variant."""
    hooks = []
    for section in re.split(r"(?m)^diff --git a/", diff)[1:]:
        for hunk in re.split(r"(?m)^@@ ", section)[1:]:
            heading, *lines = lines_of(hunk)
            hooks.append(Hook(section.split()[0], heading, (Variant(tuple(lines)),)))
    return tuple(hooks)

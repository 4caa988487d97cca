# SPDX-License-Identifier: GPL-2.0-only
"""Telling what a tree has of one feature, and what its files were without it."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from nostall.errors import CheckFailedError
from nostall.kernel import fitting, manifest, retired
from nostall.kernel.fitting import Files
from nostall.kernel.patchset import Patch, touched


class Has(enum.Enum):
    NOTHING = enum.auto()
    CURRENT = enum.auto()
    RETIRED = enum.auto()


@dataclass(frozen=True)
class State:
    has: Has
    origins: dict[str, set[str]]

    def unpatched(self) -> dict[str, str]:
        if unsure := sorted(path for path, texts in self.origins.items() if len(texts) > 1):
            raise CheckFailedError(
                f"the patches do not tell what {', '.join(unsure)} held before them, as kernels "
                "differ there: start from a fresh tree."
            )
        return {path: min(texts) for path, texts in self.origins.items()}


def paths(feature: str) -> set[str]:
    """The files that `examine` needs."""
    return touched(patch for each in _patch_sets(feature, ()) for patch in each)


def _patch_sets(feature: str, absent: tuple[str, ...]) -> list[list[Patch]]:
    sets = [manifest.patches_of(feature), *retired.patch_sets(feature)]
    return [[patch.without(absent) for patch in each] for each in sets]


def examine(feature: str, files: Files, absent: tuple[str, ...]) -> State:
    """Refuses a tree with a part of the feature, or with its namesake."""
    sets = _patch_sets(feature, absent)
    for patches in sets:
        if (origins := fitting.origins(patches, files)) is not None:
            return State(Has.CURRENT if patches is sets[0] else Has.RETIRED, origins)
    # Trying them would not tell: a hook with context on one side also goes in a second time.
    _refuse_traces(feature, [patch for patches in sets for patch in patches], files)
    return State(Has.NOTHING, {path: {text} for path, text in files.items()})


def _refuse_traces(feature: str, patches: Sequence[Patch], files: Files) -> None:
    about = manifest.load().features[feature]
    if partly := fitting.traces(patches, files, about.words):
        raise CheckFailedError(
            f"the tree is half-patched: it has only a part of the {feature} patches, or they were "
            f"edited. They show in {', '.join(partly)}. Restore those files, or start from a "
            "fresh tree."
        )
    for path in sorted(touched(patches) & set(files)):
        if about.setting in files[path] and path.endswith((".c", ".h")):
            raise CheckFailedError(
                f"{path} has another patch's {about.setting}. {about.namesake} "
                "The two cannot share a tree: take that patch out first."
            )

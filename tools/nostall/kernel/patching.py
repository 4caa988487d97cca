# SPDX-License-Identifier: GPL-2.0-only
"""Patching a user's own kernel tree: all of it or nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nostall.errors import CheckFailedError
from nostall.kernel import fitting, folders, journal, linux, manifest, state, writing
from nostall.kernel.fitting import Files
from nostall.kernel.state import Has


@dataclass(frozen=True)
class Plan:
    tree: Path
    release: str
    # The subsystems that must change. The others are as wanted already.
    changing: list[str]
    # None for a file that must go.
    texts: Mapping[str, str | None]
    # Of those that change, the ones that have an earlier release's patches.
    outdated: Sequence[str] = ()
    subsystems: Sequence[str] = folders.SUBSYSTEMS

    @property
    def tested(self) -> bool:
        return all(self.release in manifest.load().booted(name) for name in self.subsystems)


def plan(tree: Path, subsystems: Sequence[str], reverse: bool) -> Plan:
    version = linux.release_of(tree)
    release, absent = linux.dotted(version), linux.absent_folders(tree)
    unfinished = journal.unfinished(tree)
    before = linux.read(tree, set(unfinished).union(*map(state.paths, subsystems)))
    # As the tree will be once a killed run is finished.
    files = {name: text for name, text in {**before, **unfinished}.items() if text is not None}
    changing, outdated, refusals = [], [], {}
    for name in subsystems:
        try:
            has, after = _changed(name, files, absent, reverse)
        except CheckFailedError as error:
            refusals[name] = str(error)
            continue
        resumed = unfinished.keys() & state.paths(name)
        changing += [name] if after != files or resumed else []
        outdated += [name] if has is Has.RETIRED else []
        files = after
    if refusals:
        fit = [name for name in subsystems if name not in refusals]
        raise CheckFailedError(
            "\n".join([*refusals.values(), f"{tree} is Linux {release}, and is unchanged."])
            + "".join(f" For the {name} patches alone, add --only {name}." for name in fit)
            + "".join(f"\n{_known_to_fit(name)}" for name in refusals)
        )
    texts = writing.differences(before, files)
    writing.contents_of(tree, texts)  # so that --check too refuses a way out of the tree
    return Plan(tree, release, changing, texts, outdated, subsystems)


def present(tree: Path, features: Sequence[str]) -> list[str]:
    """Those of which the tree has some file, or was being given one."""
    unfinished = journal.unfinished(tree).keys()
    return [
        name
        for name in features
        if any(
            unfinished & patch.files or linux.read(tree, set(patch.files))
            for patch in manifest.patches_of(name)
        )
    ]


def _changed(
    feature: str, files: Files, absent: tuple[str, ...], reverse: bool
) -> tuple[Has, dict[str, str]]:
    found = state.examine(feature, files, absent)
    if found.has is Has.CURRENT and not reverse:
        return found.has, dict(files)
    unpatched = found.unpatched()
    if found.has is not Has.NOTHING and reverse:
        return found.has, unpatched
    # Also before "not applied": where the patches fit, no edited copy of them can be hiding.
    patches = [patch.without(absent) for patch in manifest.patches_of(feature)]
    patched = fitting.apply(patches, unpatched)
    return found.has, unpatched if reverse else patched


def _known_to_fit(feature: str) -> str:
    known = manifest.load()
    releases = [release for release in known.releases if known.level(release, feature)]
    return f"The {feature} patches are known to fit Debian's {', '.join(releases)}."


def testing_notes(plan: Plan) -> list[str]:
    """How far each subsystem was tested. Only the number tells which release a tree is."""
    known, debians = manifest.load(), f"Debian's {plan.release}"
    notes = {
        "booted": f"booted and passed the tests on {debians}",
        "compiled": f"compiled on {debians}, but never booted",
        "applied": f"applied to {debians}, but never compiled or booted",
        None: f"untested on Linux {plan.release}",
    }
    return [
        f"The {name} patches were {notes[known.level(plan.release, name)]}."
        for name in plan.subsystems
    ]


def carry_out(plan: Plan) -> None:
    journal.write(plan.tree, plan.texts)

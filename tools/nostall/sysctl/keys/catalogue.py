# SPDX-License-Identifier: GPL-2.0-only
"""Every key of Debian's kernels, as they showed it when booted: the contents of catalogue.json."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from nostall import resources

Version = tuple[int, int]


class Entry(NamedTuple):
    after: str = ""  # the newest series seen to lack it, before one had it
    removed: str = ""  # the first series seen to have dropped it
    module: str = ""
    access: str = ""  # read-only or action, unless it holds a setting
    default: str | None = None  # None if it depends on the machine
    namespace: str = ""  # reset or copied, if a new namespace has it for itself
    range: Sequence[int] = ()  # the numbers that it took, if that was tried


@functools.cache
def _data() -> dict[str, Any]:
    data: dict[str, Any] = json.loads(resources.text("nostall.sysctl.keys", "catalogue.json"))
    return data


def releases() -> Sequence[str]:
    return list(_data()["kernels"])


@functools.cache
def series() -> Mapping[str, Version]:
    """Those that were booted, the oldest first."""
    parts = (release.split(".") for release in releases())
    return {f"{major}.{minor}": (int(major), int(minor)) for major, minor, _ in parts}


@functools.cache
def _previous() -> Mapping[str, str]:
    return dict(zip(series(), ["", *series()]))


def paths() -> Collection[str]:
    """With `*` for any interface."""
    found: Collection[str] = _data()["keys"]
    return found


def entry(path: str, version: Version) -> Entry | None:
    """As in the last kernel up to `version` that has the key, or else in the first."""
    if not (history := _data()["keys"].get(path)):
        return None
    first, last = next(iter(history)), next(reversed(history))
    facts = history[first]
    for since, later in history.items():
        if later is not None and version >= series()[since]:
            facts = later
    return Entry(_previous()[first], last if history[last] is None else "", **facts)


def modules_brought_by(names: Collection[str]) -> set[str]:
    """The modules with keys that loading these, or their aliases, loads."""
    return {
        module
        for module, causes in _data()["brought_by"].items()
        if any(name in causes for name in names)
    }

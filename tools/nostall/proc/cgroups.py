# SPDX-License-Identifier: GPL-2.0-only
"""Whether a cgroup runs into its memory limit. Only version 2 charges sockets by default."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nostall.proc.records import FullCgroup
from nostall.text import decode

MOUNT = "/sys/fs/cgroup"


class Usage(NamedTuple):
    limit_hits: int
    socket_share: float


def text_of(file: Path) -> str:
    """Empty on a kernel without the feature, and for what has gone."""
    try:
        return decode(file.read_bytes())
    except OSError:
        return ""


def _lineage(cgroup: str) -> list[str]:
    return [cgroup, *map(str, PurePosixPath(cgroup).parents)]


def read(cgroups: Iterable[str]) -> dict[str, Usage]:
    """These, and all above them."""
    found = {}
    for path in {each for cgroup in cgroups for each in _lineage(cgroup)}:
        events, stat, current = (
            text_of(Path(f"{MOUNT}{path}/memory.{name}"))
            for name in ("events.local", "stat", "current")
        )
        hits = sum(map(int, re.findall(r"(?m)^(?:high|max) (\d+)$", events)))
        sockets = sum(map(int, re.findall(r"(?m)^sock (\d+)$", stat)))
        found[path] = Usage(hits, sockets / max(int(current or 0), sockets, 1))
    return found


def full(cgroup: str, before: Mapping[str, Usage], after: Mapping[str, Usage]) -> FullCgroup | None:
    for path in _lineage(cgroup):
        if after[path].limit_hits > before[path].limit_hits:
            return FullCgroup(path, max(before[path].socket_share, after[path].socket_share))
    return None

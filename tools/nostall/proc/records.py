# SPDX-License-Identifier: GPL-2.0-only
"""What is known of a namespace, a process or a cgroup. Nothing here reads the machine."""

from __future__ import annotations

from typing import NamedTuple


class Namespace(NamedTuple):
    name: str | None  # None for our own
    path: str


class Owner(NamedTuple):
    pid: int
    name: str
    cgroup: str | None
    container: str | None

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"


class FullCgroup(NamedTuple):
    """The owner's cgroup or one above it, which ran into its memory limit while we watched."""

    path: str
    socket_share: float  # of its memory

# SPDX-License-Identifier: GPL-2.0-only
"""The process, container and cgroup behind a socket."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from nostall.proc.cgroups import text_of
from nostall.proc.records import Owner
from nostall.text import decode

_ID = r"([0-9a-f]{12})[0-9a-f]{52}"
# How each runtime names a container's cgroup.
_CONTAINERS = (
    ("docker", rf"/docker[-/]{_ID}"),
    ("podman", rf"/libpod-{_ID}"),
    ("kubernetes", rf"kubepods.*[-/:]{_ID}"),
    ("lxc", r"/lxc(?:\.payload\.|/)([^/\n]+)"),
    ("nspawn", r"/machine\.slice/systemd-nspawn@([^/\n]+)\.service"),
    ("container", rf"[-/]{_ID}"),
)


def pids() -> list[int]:
    return sorted(int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit())


def of_sockets(inodes: Iterable[int]) -> dict[int, Owner]:
    """Without root, only our own processes show their sockets."""
    wanted = {f"socket:[{inode}]": inode for inode in inodes if inode}
    found = {}
    # Newest first: a worker, rather than the parent that it inherited from.
    for pid in reversed(pids()):
        if not wanted:
            break
        for link in _open_files(pid) & wanted.keys():
            if owner := describe(pid):
                found[wanted.pop(link)] = owner
    return found


def _open_files(pid: int) -> set[str]:
    links = set()
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY)
        stack.callback(os.close, folder)
        for name in os.listdir(folder):  # noqa: PTH208 (a descriptor, for speed)
            try:
                links.add(os.readlink(name, dir_fd=folder))
            except FileNotFoundError:
                continue
    return links


def describe(pid: int) -> Owner | None:
    try:
        name = decode(Path(f"/proc/{pid}/comm").read_bytes()).removesuffix("\n")
    except OSError:
        return None
    cgroups = text_of(Path(f"/proc/{pid}/cgroup"))
    unified = re.search(r"(?m)^0::(.*)$", cgroups)
    return Owner(pid, name, unified[1] if unified else None, container_of(cgroups))


def container_of(cgroups: str) -> str | None:
    for runtime, pattern in _CONTAINERS:
        if found := re.search(pattern, cgroups):
            return f"{runtime}:{found[1]}"
    return None

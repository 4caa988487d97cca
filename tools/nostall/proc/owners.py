# SPDX-License-Identifier: GPL-2.0-only
"""The process, container and cgroup behind a socket."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nostall.proc import cgroups
from nostall.proc.files import text_of
from nostall.proc.records import Owner
from nostall.text import decode

_KERNEL_THREAD = 0x200000
_ID = r"([0-9a-f]{12})[0-9a-f]{52}"
# How each runtime names a container's cgroup.
_CONTAINERS = (
    ("docker", rf"/docker[-/]{_ID}"),
    ("podman", rf"/libpod-(?:payload-|conmon-)?{_ID}"),
    ("kubernetes", rf"kubepods.*[-/:]{_ID}"),
    ("lxc", r"/lxc(?:\.payload\.|/)([^/\n]+)"),
    ("nspawn", r"/machine\.slice/systemd-nspawn@([^/\n]+)\.service"),
    ("container", rf"[-/]{_ID}"),
)


class ThreadTime(NamedTuple):
    running_ns: int
    queued_ns: int  # ready to run, with no CPU free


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
        for link in open_files(pid) & wanted.keys():
            if owner := describe(pid):
                found[wanted.pop(link)] = owner
    return found


def of_socket(inode: int) -> Owner | None:
    return of_sockets([inode]).get(inode)


def in_cgroup(cgroup: str) -> Owner | None:
    """One of the processes in it, or below it."""
    for folder, _, _ in os.walk(cgroups.file(cgroup, "")):
        for pid in text_of(Path(folder, "cgroup.procs")).split():
            if owner := describe(int(pid)):
                return owner
    return None


def open_files(pid: int) -> set[str]:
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
    memberships = text_of(Path(f"/proc/{pid}/cgroup"))
    unified = re.search(r"(?m)^0::(.*)$", memberships)
    return Owner(pid, name, unified[1] if unified else None, container_of(memberships))


def container_of(memberships: str) -> str | None:
    for runtime, pattern in _CONTAINERS:
        if found := re.search(pattern, memberships):
            return f"{runtime}:{found[1]}"
    return None


def thread_times(pid: int) -> dict[int, ThreadTime]:
    found = {}
    for folder in Path(f"/proc/{pid}/task").glob("*"):
        if figures := text_of(folder / "schedstat").split():
            found[int(folder.name)] = ThreadTime(int(figures[0]), int(figures[1]))
        elif fields := text_of(folder / "stat").rpartition(")")[2].split():
            ticks = int(fields[11]) + int(fields[12])
            found[int(folder.name)] = ThreadTime(ticks * 10**9 // os.sysconf("SC_CLK_TCK"), 0)
    return found


def blocked() -> list[tuple[Owner, str]]:
    """The programs with a thread in uninterruptible sleep, and the function that it sleeps in."""
    found = []
    for pid in pids():
        for folder in Path(f"/proc/{pid}/task").glob("*"):
            fields = text_of(folder / "stat").rpartition(")")[2].split()
            sleeps = fields and fields[0] == "D" and not int(fields[6]) & _KERNEL_THREAD
            if sleeps and (owner := describe(pid)):
                found.append((owner, text_of(folder / "wchan")))
    return found

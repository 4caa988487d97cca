# SPDX-License-Identifier: GPL-2.0-only
"""Finding network namespaces, and stepping into them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nostall.proc import owners
from nostall.proc.records import Namespace
from nostall.text import decode

OWN = Namespace(None, "/proc/thread-self/ns/net")
HOST = Namespace("host", "/proc/1/ns/net")
_CLONE_NEWNET = 0x40000000


def identity(namespace: Namespace) -> int | None:
    """None if it has gone, or is not ours to look at."""
    try:
        return Path(namespace.path).stat().st_ino
    except OSError:
        return None


def of_processes() -> Iterator[tuple[int, int]]:
    """Each process that we may look at, and the identity of its namespace."""
    for pid in owners.pids():
        if inode := identity(Namespace(None, f"/proc/{pid}/ns/net")):
            yield pid, inode


def others() -> list[Namespace]:
    """All but our own, each under the best name that it has."""
    found: dict[int | None, Namespace] = {identity(OWN): OWN, None: OWN}
    found.setdefault(identity(HOST), HOST)
    mounted = {identity(namespace): namespace for namespace in _mounted()}
    for pid, inode in of_processes():
        path = f"/proc/{pid}/ns/net"
        if inode not in found:
            owner = owners.describe(pid)
            if owner and owner.container:
                found[inode] = Namespace(owner.container, path)
            elif inode not in mounted:
                found[inode] = Namespace(f"net:[{inode}]", path)
    return [namespace for namespace in {**mounted, **found}.values() if namespace != OWN]


def _mounted() -> Iterator[Namespace]:
    """Such as those of `ip netns`, which need no process to keep them."""
    mounts = decode(Path("/proc/self/mountinfo").read_bytes())
    for escaped in re.findall(r"(?m)^\S+ \S+ \S+ net:\[\d+\] (\S+) ", mounts):
        path = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        yield Namespace(Path(path).name, path)


@contextlib.contextmanager
def entered(namespace: Namespace) -> Iterator[None]:
    """Sockets made, /proc files opened and programs started in the block belong to it."""
    if namespace == OWN:
        yield
        return
    with Path(OWN.path).open("rb") as home, Path(namespace.path).open("rb") as there:
        _set_namespace(there.fileno())
        try:
            yield
        finally:
            _set_namespace(home.fileno())


def _set_namespace(descriptor: int) -> None:
    import ctypes  # os.setns() needs Python 3.12

    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

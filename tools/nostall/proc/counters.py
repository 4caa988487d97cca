# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's TCP counters, which each network namespace keeps for itself."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nostall.proc import namespaces


def parse(text: str) -> Counter[str]:
    """The text of /proc/net/snmp and netstat, under nstat's names."""
    lines = re.findall(r"(?m)^(Tcp|TcpExt): (.*)", text)
    return Counter(
        {
            group + name: int(count)
            for (group, names), (_, counts) in zip(lines[::2], lines[1::2])
            for name, count in zip(names.split(), counts.split())
        }
    )


def of_process(folder: Path = Path("/proc/thread-self")) -> Counter[str]:
    return parse((folder / "net/snmp").read_text() + (folder / "net/netstat").read_text())


def _by_namespace() -> dict[int | None, Counter[str]]:
    """Ours, and those that have a process which we may look at."""
    found = {namespaces.identity(namespaces.OWN): of_process()}
    for pid, inode in namespaces.of_processes():
        if inode not in found:
            with contextlib.suppress(OSError):
                found[inode] = of_process(Path(f"/proc/{pid}"))
    return found


def totals() -> Counter[str]:
    return sum(_by_namespace().values(), Counter[str]())


@contextlib.contextmanager
def rise() -> Iterator[Counter[str]]:
    """How far they rose during the block, over all namespaces that are left at its end."""
    before, risen = _by_namespace(), Counter[str]()
    yield risen
    for namespace, after in _by_namespace().items():
        risen += after - before.get(namespace, Counter[str]())

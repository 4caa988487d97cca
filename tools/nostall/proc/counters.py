# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's TCP counters, which each network namespace keeps for itself."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path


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


def _by_namespace() -> dict[str, Counter[str]]:
    """Those that have a process which we may look at."""
    found = {}
    for folder in (Path("/proc/thread-self"), *Path("/proc").glob("[0-9]*")):
        with contextlib.suppress(OSError):
            if (namespace := str((folder / "ns/net").readlink())) not in found:
                found[namespace] = of_process(folder)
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

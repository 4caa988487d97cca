# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's network counters, which each network namespace keeps for itself."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nostall.proc import namespaces
from nostall.proc.files import NET, named_numbers, text_of


def parse(text: str, groups: str = "Tcp|TcpExt") -> Counter[str]:
    """The text of /proc/net/snmp and netstat, under nstat's names."""
    lines = re.findall(rf"(?m)^({groups}): (.*)", text)
    return Counter(
        {
            group + name: int(count)
            for (group, names), (_, counts) in zip(lines[::2], lines[1::2])
            for name, count in zip(names.split(), counts.split())
        }
    )


def of_process(folder: Path = Path("/proc/thread-self")) -> Counter[str]:
    return parse((folder / "net/snmp").read_text() + (folder / "net/netstat").read_text())


def with_ipv6() -> Counter[str]:
    """This namespace's. IPv6 has counters of its own for IP and UDP, which are added to IPv4's."""
    totals = parse((NET / "snmp").read_text() + (NET / "netstat").read_text(), "Ip|Tcp|TcpExt|Udp")
    for name, count in named_numbers(text_of(NET / "snmp6")).items():
        totals[name.replace("6", "", 1)] += count
    return totals


def tcp_segments() -> int:
    """Sent and received in this namespace."""
    totals = parse((NET / "snmp").read_text())
    return totals["TcpInSegs"] + totals["TcpOutSegs"]


def backlog_drops() -> int:
    """Packets that found a CPU's input backlog full, on the whole host."""
    rows = (NET / "softnet_stat").read_text().splitlines()
    return sum(int(row.split()[1], 16) for row in rows)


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

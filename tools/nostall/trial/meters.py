# SPDX-License-Identifier: GPL-2.0-only
"""What else moves on the host while a command runs."""

from __future__ import annotations

import os
import re
from collections import Counter
from pathlib import Path

from nostall.proc import counters, links
from nostall.proc.files import NET, named_numbers, page_size, text_of

# Each counts packets that none of the others does.
_DROPS = (
    *("TcpExtTCPRcvQDrop", "TcpExtTCPBacklogDrop", "TcpExtTCPOFODrop", "TcpExtListenDrops"),
    *("UdpRcvbufErrors", "BacklogDrops", "QdiscDrops", "RingDrops"),
)


def totals() -> Counter[str]:
    """This namespace's counters under nstat's names, those of /proc/vmstat, and a few more."""
    found = counters.with_ipv6()
    found.update(named_numbers(text_of(Path("/proc/vmstat"))))
    found["BacklogDrops"] = counters.backlog_drops()
    found["QdiscDrops"] = sum(each.drops for each in links.qdiscs().values() if each.is_root)
    found["RingDrops"] = sum(each.ring_drops for each in links.links().values())
    for row in (NET / "dev").read_text().splitlines()[2:]:
        fields = row.partition(":")[2].split()
        found.update(LinkBytesIn=int(fields[0]), LinkBytesOut=int(fields[8]))
    return found


def cpu_seconds() -> float:
    """Of the whole host. A CPU that waits for a disk is idle."""
    with Path("/proc/stat").open() as stat:
        user, nice, system, _, _, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _tcp_socket_count(name: str) -> int:
    found = re.search(rf"(?m)^TCP:.* {name} (\d+)", (NET / "sockstat").read_text())
    return int(found[1]) if found else 0


def sockets_in_time_wait() -> int:
    return _tcp_socket_count("tw")


class TcpMemory:
    """The most that the whole host's sockets held at any sample."""

    def __init__(self) -> None:
        self.most_bytes = 0

    def sample(self) -> None:
        self.most_bytes = max(self.most_bytes, _tcp_socket_count("mem") * page_size())


def effects(risen: Counter[str], busy: float, memory: TcpMemory) -> dict[str, float]:
    found = {
        "cpu_seconds": round(busy, 3),
        "retransmissions": risen["TcpRetransSegs"],
        "drops": sum(risen[name] for name in _DROPS),
        "tcp_memory_bytes": memory.most_bytes,
    }
    if requests := risen["VolumeRequests"]:
        found["volume_latency_seconds"] = risen["VolumeMilliseconds"] / 1000 / requests
    return found

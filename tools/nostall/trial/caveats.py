# SPDX-License-Identifier: GPL-2.0-only
"""When a trial says less than it seems to: the load missed the change, or the change comes late."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from nostall.trial.records import Run

# Each changed key, with its value without the change and with it.
Values = Mapping[str, tuple[str, str]]


class Evidence(NamedTuple):
    """The load reached a setting if these counters, together, rose by over `least` in a run."""

    counters: Sequence[str]
    lack: str
    # The counters are the namespace's, so an ssh session moves some of them a little.
    least: int = 0


_TCP = Evidence(["TcpInSegs"], "next to nothing moved over TCP in this network namespace", 5)
_CONNECTED = Evidence(["TcpActiveOpens"], "no connection was made from this network namespace")
_OPENED = Evidence(["Tcp*Opens"], "no connection was opened in this network namespace")
PORT_KEYS = "net.ipv4.ip_local_port_range net.ipv4.tcp_tw_reuse* net.ipv4.tcp_max_tw_buckets"
# The first whose keys match counts.
_EVIDENCE = {
    "net.ipv4.tcp_collapse_max_bytes": Evidence(
        ["TcpExtTCPCollapse*"], "no socket above the limit overflowed or freed a large queue"
    ),
    "net.core.somaxconn net.ipv4.tcp_max_syn_backlog net.ipv4.tcp_abort_on_overflow": Evidence(
        ["TcpExtListenDrops", "TcpExtTCPReqQFull*"], "no listener's queue filled"
    ),
    "net.core.netdev_max_backlog": Evidence(["BacklogDrops"], "no input backlog filled"),
    f"{PORT_KEYS} net.ipv4.tcp_syn_retries": _CONNECTED,
    "net.ipv4.tcp_congestion_control net.ipv4.tcp_ecn net.ipv4.tcp_fastopen net.ipv4.tcp_sack "
    "net.ipv4.tcp_timestamps net.ipv4.tcp_window_scaling": _OPENED,
    "net.ipv4.tcp_*": _TCP,
    "net.ipv4.udp_*": Evidence(["Udp*Datagrams"], "nothing moved over UDP"),
    "net.core.netdev_* net.core.default_qdisc net.ipv[46].* net.netfilter.*": Evidence(
        ["IpInReceives", "IpOutRequests"], "next to no packet moved in this network namespace", 10
    ),
    "vm.swappiness vm.vfs_cache_pressure vm.watermark_* vm.min_free_kbytes": Evidence(
        ["pgscan_kswapd", "pgscan_direct"], "the kernel reclaimed no memory"
    ),
    "vm.dirty_*": Evidence(["nr_dirtied"], "next to nothing was written to the page cache", 256),
}
_BYTES = {"net.ipv4.tcp_rmem": "LinkBytesIn", "net.ipv4.tcp_wmem": "LinkBytesOut"}
# With all its overhead, a buffer holds at least this share of its size in data.
_LEAST_DENSITY = 1 / 8

_LATE = {
    "net.ipv4.tcp_rmem": "An open connection keeps its window scale, and a listener hands down "
    "the initial size that it began with",
    "net.ipv4.tcp_wmem": "A listener hands down the initial size that it began with",
    "net.core.[rw]mem_default": "Only a socket that is made later gets it",
    "net.core.[rw]mem_max": "It counts only when a program sets a buffer's size",
    "net.core.somaxconn": "A listener that is already open keeps its backlog",
    "net.ipv4.tcp_congestion_control net.ipv4.tcp_ecn net.ipv4.tcp_sack net.ipv4.tcp_timestamps "
    "net.ipv4.tcp_window_scaling": "A connection that is already open keeps what it began with",
    "net.ipv4.tcp_fastopen": "A listener that is already open may keep what it began with",
    "net.core.default_qdisc": "An interface that is already up keeps its qdisc",
}


def is_among(key: str, patterns: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns.split())


def evidence_for(values: Values) -> dict[str, Evidence]:
    """Of the keys for which a counter can tell."""
    found = {}
    for key, (old, new) in values.items():
        if key in _BYTES and old.split()[:2] == new.split()[:2]:
            smaller = min(int(value.split()[2]) for value in (old, new))
            lack = "too little data moved in this network namespace to fill the smaller buffer"
            found[key] = Evidence([_BYTES[key]], lack, int(smaller * _LEAST_DENSITY))
        elif keys := next((keys for keys in _EVIDENCE if is_among(key, keys)), None):
            found[key] = _EVIDENCE[keys]
    return found


def counted(evidence: Iterable[Evidence], risen: Mapping[str, int]) -> dict[str, int]:
    patterns = " ".join(pattern for each in evidence for pattern in each.counters)
    return {name: count for name, count in risen.items() if is_among(name, patterns)}


def never_reached(evidence: Mapping[str, Evidence], runs: Sequence[Run]) -> Iterator[str]:
    missed: dict[str, list[str]] = {}
    for name, needed in evidence.items():
        total = sum(sum(counted([needed], run["counters"]).values()) for run in runs)
        if total <= needed.least * len(runs):
            missed.setdefault(needed.lack, []).append(name)
    for lack, names in missed.items():
        yield f"The load never reached {' or '.join(names)}: {lack}."


def acting_late(values: Values) -> Iterator[str]:
    for key, (old, new) in values.items():
        if key == "net.ipv4.tcp_wmem" and old.split()[1] == new.split()[1]:
            continue
        for keys, limit in _LATE.items():
            if is_among(key, keys):
                yield f"{key} does not act on all that is open. {limit}."

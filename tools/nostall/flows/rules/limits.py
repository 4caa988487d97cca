# SPDX-License-Identifier: GPL-2.0-only
"""A verdict: the limits that can hold a connection down, and the causes behind them."""

from __future__ import annotations

import enum
from typing import NamedTuple

from nostall.flows.records import Memory
from nostall.proc.records import FullCgroup
from nostall.units import show_bytes

MOSTLY_SOCKETS = 0.5


class Cause(enum.Enum):
    """Each has a remedy of its own. Its limit is the name that users see."""

    TCP_RMEM = "receive-buffer", "net.ipv4.tcp_rmem"
    NO_AUTOTUNING = "receive-buffer", "net.ipv4.tcp_moderate_rcvbuf"
    TCP_WMEM = "send-buffer", "net.ipv4.tcp_wmem"
    SO_RCVBUF = "socket-option", "SO_RCVBUF"
    SO_SNDBUF = "socket-option", "SO_SNDBUF"
    RMEM_MAX = "socket-option", "net.core.rmem_max"
    WMEM_MAX = "socket-option", "net.core.wmem_max"
    SCALING_OFF_HERE = "window-scaling", "net.ipv4.tcp_window_scaling"
    SCALING_OFF_ELSEWHERE = "window-scaling", "the other end"
    READER = "slow-reader", "the program"
    WRITER = "slow-writer", "the program"
    TCP_MEM = "memory-pressure", "net.ipv4.tcp_mem"
    CGROUP = "memory-pressure", "the cgroup"
    PEER_WINDOW = "peer-window", "the other end"
    LOSS = "loss", "the path"
    SOCKET_PACING = "pacing", "SO_MAX_PACING_RATE"
    QDISC_PACING = "pacing", "fq"
    SHAPER = "shaper", "a qdisc"
    HOST_DROPS = "host-drops", "a queue of this host"
    CPU = "cpu", "the program's CPU time"
    PROGRAM_WINDOW = "program-window", "the program's own window"
    BLACK_HOLE = "mtu", "net.ipv4.tcp_mtu_probing"
    NAGLE = "nagle", "TCP_NODELAY"
    IDLE_RESTART = "idle-restart", "net.ipv4.tcp_slow_start_after_idle"
    ROUND_TRIPS = "round-trips", "the connections' shortness"
    PATH = "path", "the path"
    PEER = "peer", "the other end"
    UNKNOWN = "unknown", "too little evidence"

    def __init__(self, limit: str, culprit: str) -> None:
        self.limit = limit
        self.culprit = culprit

    @property
    def is_sysctl(self) -> bool:
        return self.culprit.startswith("net.")

    @property
    def is_a_stall(self) -> bool:
        """Whether it leaves a connection too slow ever to be among the busiest."""
        return self in (Cause.BLACK_HOLE, Cause.NAGLE)

    @property
    def is_on_this_host(self) -> bool:
        """Whether a setting, a queue or a limit here holds the connection down."""
        limits = ("socket-option", "memory-pressure", "shaper", "host-drops", "cpu", "nagle")
        return self.is_sysctl or self.limit in limits or self is Cause.PROGRAM_WINDOW


class Verdict(NamedTuple):
    cause: Cause
    evidence: str


def unknown(why: str) -> Verdict:
    return Verdict(Cause.UNKNOWN, why)


def short_of_memory(symptom: str, memory: Memory, field: int) -> Verdict | None:
    """If TCP is under pressure, or holds more than that field of tcp_mem."""
    if memory.limits and memory.used >= memory.limits[field]:
        state = f"past tcp_mem's {show_bytes(memory.limits[field])}"
    elif memory.pressure:
        state = "and the kernel says that it is under pressure"
    else:
        return None
    return Verdict(
        Cause.TCP_MEM, f"{symptom}: TCP holds {show_bytes(memory.used)} in all, {state}."
    )


def cgroup_full(symptom: str, cgroup: FullCgroup) -> Verdict:
    return Verdict(
        Cause.CGROUP,
        f"{symptom}: the cgroup {cgroup.path} ran into its memory limit, with "
        f"{cgroup.socket_share:.0%} of it in sockets.",
    )


def cgroup_or_other(symptom: str, cgroup: FullCgroup, other: str) -> Verdict:
    """A cgroup that its page cache fills hits its limit all day, and may come to no harm."""
    if cgroup.socket_share >= MOSTLY_SOCKETS:
        return cgroup_full(symptom, cgroup)
    return unknown(
        f"{symptom}. {other} could do that, and so could the cgroup {cgroup.path}, which ran "
        "into its memory limit."
    )


def locked_or_short_of_memory(verdict: Verdict, symptom: str, memory: Memory) -> Verdict:
    """While the host reclaims memory, the buffers of a cgroup's sockets do not grow."""
    if not memory.reclaiming:
        return verdict
    return unknown(
        f"{symptom}. {verdict.cause.culprit} could do that, and so could this host's shortage of "
        "memory."
    )


def show_rate(bytes_per_second: float) -> str:
    bits = bytes_per_second * 8
    for unit in ("b/s", "kb/s", "Mb/s"):
        if bits < 999.5:
            return f"{bits:.3g} {unit}"
        bits /= 1000
    return f"{bits:.3g} Gb/s"

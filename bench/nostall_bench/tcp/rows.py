# SPDX-License-Identifier: GPL-2.0-only
"""The rows of the TCP benchmark: each is one path, one buffer and one workload."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from nostall_bench.schema import ADDED_LATER, Least

MIB = 1 << 20

Workload = Literal["reader", "iperf3", "gaps", "overlaps", "runs", "connections"]
Trigger = Literal["none", "small-writes", "mtu-drop", "lower-rcvbuf", "offloads-off"]
_HOSTILE: tuple[Workload, ...] = ("gaps", "overlaps", "runs")


@dataclass(frozen=True)
class Row:
    """The defaults are those of Cloudflare's published benchmark."""

    name: str
    buffer_bytes: int
    workload: Workload = "reader"
    trigger: Trigger = "none"
    rtt_ms: float = 300
    rate_mbit: int = 1000
    fast_seconds: int = 5
    slow_seconds: int = 15
    slow_percent: float = 5
    cycles: int = 3
    last_slow: bool = True
    congestion: str = "cubic"
    loss_percent: float = 0
    reorder_percent: float = 0
    # Whether the receiver's backlog holds all that arrives during a stall. By default it drops.
    deep_backlog: bool = False
    ipv6: bool = False
    flows: int = 1
    repeats: int = 1
    # Probes and the bystander cost CPU, so a row that measures cost runs without them.
    observed: bool = True
    # Its columns are two sets of sysctls, not three ways to make room.
    compares_profiles: Annotated[bool, ADDED_LATER] = False
    # tcp_adv_win_scale, if not the kernel's default. It does nothing from Linux 6.6.
    win_scale: Annotated[Annotated[int, Least(-31)] | None, ADDED_LATER] = None

    @property
    def scripted(self) -> bool:
        return self.workload in (*_HOSTILE, "connections")

    @property
    def seconds(self) -> int:
        cycle = self.fast_seconds + self.slow_seconds
        if self.workload == "iperf3":
            return cycle
        return self.cycles * cycle - (0 if self.last_slow else self.slow_seconds)


def _short(name: str, mib: int, trigger: Trigger = "offloads-off") -> Row:
    """Three fast phases of 6 s, with 8 s between them."""
    return Row(name, mib * MIB, trigger=trigger, fast_seconds=6, slow_seconds=8, last_slow=False)


def _variation(name: str, mib: int) -> Row:
    """The provoked case, with one slow phase."""
    return replace(_short(name, mib), cycles=2)


_WORKLOADS: tuple[Workload, ...] = ("reader", "iperf3")
# Each buffer, in MiB, gives a window of 128 MiB with its tcp_adv_win_scale.
_PUBLISHED_SCALES = {512: -2, 256: 1, 170: 2, 146: 3, 137: 4}

SUITES: dict[str, tuple[Row, ...]] = {
    "natural": (
        replace(
            _short("small-writes-51", 51, "small-writes"), slow_percent=0, slow_seconds=15, cycles=2
        ),
        replace(_short("mtu-drop-137", 137, "mtu-drop"), cycles=2),
        replace(_short("lower-rcvbuf-137", 137, "lower-rcvbuf"), cycles=2),
    ),
    "matrix": tuple(
        Row(f"{workload}-{rtt:g}ms-{mib}", mib * MIB, workload, rtt_ms=rtt)
        for workload in _WORKLOADS
        for mib in (137, 512)
        for rtt in (0.3, 20, 300)
    ),
    # Whole 64 KiB packets, as veth passes them, fit any scale. The reader gets those of a wire.
    "matrix-6.1": tuple(
        Row(
            f"{workload}-{rtt:g}ms-scale{scale}-{mib}",
            mib * MIB,
            workload,
            rtt_ms=rtt,
            trigger="offloads-off" if workload == "reader" else "none",
            win_scale=scale,
        )
        for workload in _WORKLOADS
        for rtt in (300, 20, 0.3)
        for mib, scale in _PUBLISHED_SCALES.items()
    ),
    "provoked": (
        _short("plain-512", 512, "none"),
        *(_short(f"provoked-{mib}", mib) for mib in (5, 6, 51, 137, 512)),
        replace(_short("provoked-deep-backlog-512", 512), deep_backlog=True),
        *(
            Row(f"provoked-published-{mib}", mib * MIB, trigger="offloads-off")
            for mib in (137, 512)
        ),
    ),
    "variations": (
        replace(_variation("loss-137", 137), loss_percent=0.01, repeats=5),
        replace(_variation("reorder-137", 137), reorder_percent=1),
        replace(_variation("bbr-137", 137), congestion="bbr"),
        replace(_variation("ipv6-137", 137), ipv6=True),
        replace(_variation("16-flows-17", 17), flows=16),
    ),
    "hostile": tuple(
        Row(f"{workload}-{mib}", mib * MIB, workload) for workload in _HOSTILE for mib in (51, 512)
    ),
    "profile": tuple(
        Row(
            f"profile-{rtt}ms-512",
            512 * MIB,
            "iperf3",
            rtt_ms=rtt,
            rate_mbit=10_000,
            slow_seconds=7,
            observed=False,
            compares_profiles=True,
        )
        for rtt in (121, 282)
    ),
    "cost": (
        Row("cost-steady-137", 137 * MIB, "iperf3", rtt_ms=20, observed=False),
        Row("cost-gaps-51", 51 * MIB, "gaps", observed=False),
        Row("cost-connections-137", 137 * MIB, "connections", observed=False),
    ),
}

ROWS = {row.name: row for suite in SUITES.values() for row in suite}

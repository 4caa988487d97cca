# SPDX-License-Identifier: GPL-2.0-only
"""What the TCP harness can be asked to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal


@dataclass(frozen=True)
class Case:
    workload: Literal["reader", "iperf3"]
    provoked: bool
    profile: bool
    limited: bool


CASES = {
    "provoked-off": Case("reader", provoked=True, profile=True, limited=False),
    "provoked-on": Case("reader", provoked=True, profile=True, limited=True),
    "provoked-untuned": Case("reader", provoked=True, profile=False, limited=False),
    "plain-off": Case("reader", provoked=False, profile=True, limited=False),
    "plain-on": Case("reader", provoked=False, profile=True, limited=True),
    "iperf3-off": Case("iperf3", provoked=False, profile=True, limited=False),
    "iperf3-on": Case("iperf3", provoked=False, profile=True, limited=True),
}


@dataclass(frozen=True)
class TcpSettings:
    """The defaults are those of Cloudflare's published benchmark."""

    harness: ClassVar[str] = "tcp"
    lab_clock: ClassVar[str] = "instructions"
    footprint: ClassVar[str] = (
        "adds network namespaces, raises net.ipv4.tcp_mem, turns HyStart off and loads the CPUs"
    )

    cases: Sequence[str] = tuple(CASES)
    rtt_ms: float = 300
    rate_mbit: int = 1000
    fast_seconds: int = 5
    slow_seconds: int = 15
    slow_percent: float = 5
    cycles: int = 3
    last_slow: bool = True
    limit: int | None = None

    @property
    def cycle_seconds(self) -> int:
        return self.fast_seconds + self.slow_seconds

    @property
    def reader_seconds(self) -> int:
        return self.cycles * self.cycle_seconds - (0 if self.last_slow else self.slow_seconds)

    @property
    def load_seconds(self) -> int:
        return len(self.cases) * self.cycles * self.cycle_seconds

# SPDX-License-Identifier: GPL-2.0-only
"""What the sendbuf harness can be asked to run, and a run of it."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import click

from nostall.ranges import FiniteRange
from nostall_bench.net import reader
from nostall_bench.net.tuning import FOOTPRINT
from nostall_bench.options import Flag
from nostall_bench.run import rounds
from nostall_bench.schema import NOT_EMPTY, Signed

KEY = "net.ipv4.tcp_notsent_lowat"


@dataclass(frozen=True)
class SendbufSettings(rounds.RoundSettings):
    harness: ClassVar[str] = "sendbuf"
    variants: ClassVar[tuple[str, str]] = ("unlimited", "notsent-lowat")
    footprint: ClassVar[str] = FOOTPRINT

    rtt_ms: Annotated[float, Flag(FiniteRange(1, 2000), "Round-trip time.")] = 466
    seconds: Annotated[
        int, Flag(click.IntRange(2, 600), "Of each run. Its second half counts.")
    ] = 16
    # The receiver's buffer sets what is in flight, and so the rate, alike for both variants.
    buffer_mib: Annotated[
        int, Flag(click.IntRange(1, 512), "The receiver's buffer, which sets the rate.")
    ] = 16

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(1, ()) * self.seconds


class Sample(reader.Sample):
    # Against the idle machine, whose own sockets can free some meanwhile.
    memory_bytes: Signed


class Run(rounds.RoundRun):
    sysctls: dict[str, str]
    samples: Annotated[list[Sample], NOT_EMPTY]

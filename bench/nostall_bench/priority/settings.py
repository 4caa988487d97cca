# SPDX-License-Identifier: GPL-2.0-only
"""What the priority harness can be asked to run, and a run of it."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import click

from nostall.ranges import FiniteRange
from nostall_bench.options import Flag
from nostall_bench.run import rounds
from nostall_bench.schema import Positive


@dataclass(frozen=True)
class PrioritySettings(rounds.RoundSettings):
    harness: ClassVar[str] = "priority"
    variants: ClassVar[tuple[str, str]] = ("default", "http2-priority")
    footprint: ClassVar[str] = "adds network namespaces, and runs nginx in one of them"

    rtt_ms: Annotated[float, Flag(FiniteRange(1, 2000), "Round-trip time.")] = 50
    rate_mbit: Annotated[int, Flag(click.IntRange(1, 100), "Link rate in Mb/s.")] = 3
    queue_ms: Annotated[
        int, Flag(click.IntRange(1, 10_000), "How much the link's queue holds.")
    ] = 1000
    lead_seconds: Annotated[
        int, Flag(click.IntRange(1, 60), "How long the bulk responses run first.")
    ] = 5

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(1, ()) * (self.lead_seconds + 15)


class Run(rounds.RoundRun):
    sysctls: dict[str, str]
    urgent_seconds: float
    bulk_bytes_ahead: int
    bulk_bytes: int
    seconds: Positive

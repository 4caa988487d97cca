# SPDX-License-Identifier: GPL-2.0-only
"""What the connect harness can be asked to run."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import click

from nostall_bench.options import Flag
from nostall_bench.run import rounds
from nostall_bench.schema import Count


@dataclass(frozen=True)
class ConnectSettings(rounds.RoundSettings):
    harness: ClassVar[str] = "connect"
    variants: ClassVar[tuple[str, ...]] = ("default", "wider-range", "socket-option")
    footprint: ClassVar[str] = "adds a network namespace, and opens thousands of connections in it"

    # The kernel's range has 28232. The cliff is at half of any, and its height is in proportion.
    ports: Annotated[
        Count, Flag(click.IntRange(200, 30_000), "In the range. The kernel's own has 28232.")
    ] = 2000

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(1, ()) * (5 + self.ports // 500)

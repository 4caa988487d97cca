# SPDX-License-Identifier: GPL-2.0-only
"""What the TCP harness can be asked to run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from nostall.sysctl.files import profiles
from nostall_bench import schema
from nostall_bench.harness import Settings
from nostall_bench.net.tuning import FOOTPRINT
from nostall_bench.run.rounds import in_turn
from nostall_bench.tcp.rows import Row

COLUMNS = ("off", "skip", "ours")
PROFILE_COLUMNS = ("before", "long-fat-path")
DEFAULT_LIMIT = profiles.COLLAPSE_LIMIT_BYTES
CALIBRATION_TRIALS = 5
DAEMON_PORT = 5301


@dataclass(frozen=True)
class Cell:
    row: Row
    column: str
    limit: int
    repeat: int = 1

    @property
    def name(self) -> str:
        return f"{self.row.name}/{self.column}/{self.repeat}"


@dataclass(frozen=True)
class TcpSettings(Settings):
    harness: ClassVar[str] = "tcp"
    footprint: ClassVar[str] = FOOTPRINT
    amounts: ClassVar[Collection[str]] = ("cells",)

    cells: Sequence[Cell]

    @classmethod
    def for_rows(
        cls, rows: Sequence[Row], columns: Sequence[str] = COLUMNS, limit: int = DEFAULT_LIMIT
    ) -> "TcpSettings":
        return cls(
            [
                Cell(row, column, limit, repeat)
                for row in rows
                for repeat in range(1, row.repeats + 1)
                for column in in_turn(
                    PROFILE_COLUMNS if row.compares_profiles else columns, repeat - 1
                )
            ]
        )

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        return sum(cell.column not in skipped for cell in self.cells)

    @property
    def load_seconds(self) -> int:
        return sum(cell.row.seconds for cell in self.cells)

    def split(self, most: int) -> list["TcpSettings"]:
        count = min(most, len(self.cells))
        return [TcpSettings(self.cells[number::count]) for number in range(count)]


@dataclass(frozen=True)
class CalibrationSettings(Settings):
    harness: ClassVar[str] = "tcp-calibration"
    footprint: ClassVar[str] = FOOTPRINT
    load_seconds: ClassVar[int] = 300

    budget_ns: schema.Count

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        """At most: the search ends when it is close enough."""
        return CALIBRATION_TRIALS * (1 if skipped else 2)


@dataclass(frozen=True)
class PathSettings(Settings):
    """The reader alone, against a daemon on another host."""

    harness: ClassVar[str] = "tcp-path"
    amounts: ClassVar[Collection[str]] = ("cycles",)

    address: str
    port: int
    flows: int = 1
    fast_seconds: int = 5
    slow_seconds: int = 15
    slow_percent: float = 5
    cycles: int = 3

# SPDX-License-Identifier: GPL-2.0-only
"""What the TCP harness can be asked to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from nostall_bench.tcp.rows import Row

COLUMNS = ("off", "skip", "ours")
DEFAULT_LIMIT = 6 << 20
FOOTPRINT = "adds network namespaces, raises TCP's memory limits, turns HyStart off and loads CPUs"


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
class TcpSettings:
    harness: ClassVar[str] = "tcp"
    lab_clock: ClassVar[str] = "instructions"
    footprint: ClassVar[str] = FOOTPRINT

    cells: Sequence[Cell]

    @classmethod
    def for_rows(
        cls, rows: Sequence[Row], columns: Sequence[str] = COLUMNS, limit: int = DEFAULT_LIMIT
    ) -> "TcpSettings":
        """The columns take turns, so that a drift of the machine favours none."""
        return cls(
            [
                Cell(row, column, limit, repeat)
                for row in rows
                for repeat in range(1, row.repeats + 1)
                for column in columns
            ]
        )

    @classmethod
    def from_json(cls, cells: list[dict[str, Any]]) -> "TcpSettings":
        return cls([Cell(**cell | {"row": Row(**cell["row"])}) for cell in cells])

    @property
    def load_seconds(self) -> int:
        return sum(cell.row.seconds for cell in self.cells)


@dataclass(frozen=True)
class CalibrationSettings:
    harness: ClassVar[str] = "tcp-calibration"
    lab_clock: ClassVar[str] = "instructions"
    footprint: ClassVar[str] = FOOTPRINT
    load_seconds: ClassVar[int] = 300

    budget_ns: int

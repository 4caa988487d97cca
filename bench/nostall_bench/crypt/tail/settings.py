# SPDX-License-Identifier: GPL-2.0-only
"""What the tail workload can be asked to run, and a run of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NotRequired, TypedDict

from nostall_bench.harness import Settings
from nostall_bench.schema import Count, Positive

BOTH = "inline-and-flags"
OURS = ("force-inline", BOTH)
SLOW_MIB_PER_SECOND = 50


@dataclass(frozen=True)
class TailSettings(Settings):
    harness: ClassVar[str] = "crypt-tail"
    footprint: ClassVar[str] = "makes disks in memory, mounts volumes on them, and loads the CPUs"
    amounts: ClassVar[Collection[str]] = ("rounds", "variants")

    variants: Sequence[str] = ("default", "no-workqueue", *OURS)
    disks: Sequence[str] = ("fast", "slow")
    writers: Sequence[str] = ("buffered", "direct")
    bulk_mib: int = 192
    rounds: int = 1

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        variants = set(self.variants) - set(skipped)
        return len(self.disks) * len(self.writers) * len(variants) * self.rounds

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(1, ()) * (self.bulk_mib // SLOW_MIB_PER_SECOND + 1)


class Run(TypedDict):
    variant: str
    disk: Literal["fast", "slow"]
    writer: Literal["buffered", "direct"]
    reads: Count
    p50_ns: Positive
    p99_ns: Positive
    worst_ns: Positive
    # From the end of one read to the end of the next, which includes any wait for the CPU.
    longest_gap_ms: NotRequired[int]
    write_ms: Positive
    # The longest that one io_submit() held the writer. 0 for the buffered one, which makes none.
    submit_ns: float
    counters: dict[str, int]

# SPDX-License-Identifier: GPL-2.0-only
"""A run of the tail workload."""

from typing import Literal, NotRequired, TypedDict

from nostall_bench.schema import Count, Positive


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

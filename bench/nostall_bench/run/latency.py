# SPDX-License-Identifier: GPL-2.0-only
"""Timing the kernel around a workload, with one of the harnesses' bpftrace scripts."""

import contextlib
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from typing import Final

from nostall.trace import bpftrace
from nostall_bench.records import Latency

TOTALS: Final = ("total_ns", "longest_above_ns", "longest_within_ns")


@contextlib.contextmanager
def trace_latency(script: Traversable, *arguments: int) -> Iterator[Latency]:
    """The record is filled in when the block ends."""
    latency = Latency(histogram=[], longest_ns=None)
    with bpftrace.running(script.read_text(), *arguments) as maps:
        yield latency
    latency["histogram"] = bpftrace.histogram(maps, "@latency_ns")
    latency["longest_ns"] = maps.get("@longest_ns")
    for name in TOTALS:
        if total := maps.get(f"@{name}"):
            latency[name] = total
    if stalls := maps.get("@stall_ns"):
        latency["stalls"] = [
            {"at": tenth / 10, "ns": stalls[str(tenth)]} for tenth in sorted(map(int, stalls))
        ]

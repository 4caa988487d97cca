# SPDX-License-Identifier: GPL-2.0-only
"""Pieces that every harness's report uses."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.table import Table

from nostall_bench.result import Record, Result


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "no call"
    rounded = float(f"{nanoseconds:.3g}")
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if rounded >= size:
            return f"{rounded / size:g} {unit}"
    return f"{rounded:g} ns"


def clock(result: Result) -> str:
    environment = result["environment"]
    if environment["clock"] == "instructions":
        return "instruction clock"
    return "emulated wall clock" if environment["accelerator"] == "tcg" else "wall clock"


def describe_machine(result: Result) -> str:
    environment = result["environment"]
    cpus = f"{environment['cpus']} CPU{'' if environment['cpus'] == 1 else 's'}"
    model = " (a model: 1 ns each)" if environment["clock"] == "instructions" else ""
    return f"Linux {environment['kernel']}, {cpus}, {clock(result)}{model}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for number, heading in enumerate(headings):
        # Rich would cut a figure short in a narrow terminal; fold it instead.
        made.add_column(heading, justify="right" if number else "left", overflow="fold")
    for row in rows:
        made.add_row(*row)
    return made


def histograms(latencies: Mapping[str, Record]) -> Table:
    """Several histograms side by side, without the buckets that are empty in all."""
    counts = [
        {(bucket["min_ns"], bucket["max_ns"]): bucket["count"] for bucket in latency["histogram"]}
        for latency in latencies.values()
    ]
    return table(
        ("Time", *latencies),
        [
            (
                f"{duration(low)} to {duration(high + 1)}",
                *(str(column.get((low, high), "")) for column in counts),
            )
            for low, high in sorted(set().union(*counts))
        ],
    )

# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plot of a sendbuf result."""

import statistics
from collections.abc import Iterator

from nostall_bench.harness import Plot
from nostall_bench.net import transfer
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.run import rounds
from nostall_bench.sendbuf.settings import KEY, Run, Sample, SendbufSettings
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

MEMORY = Metric("sender's memory", "MiB", more_is_better=False)
GOODPUT = Metric("goodput", "Mb/s", more_is_better=True)
WORDS = Words(
    "A program fills its send buffer with data that TCP cannot send yet. This measures the memory "
    "of one bulk flow over a long virtual link.",
    {
        "unlimited": Term("no cap", "Unsent data may fill the buffer, as by default."),
        "notsent-lowat": Term("a cap", f"{KEY} caps the unsent data."),
    },
    figures={GOODPUT.name: Term("throughput")},
)
COLOURS = {"unlimited": plots.RED}


def _steady(run: Run) -> list[Sample]:
    return run["samples"][len(run["samples"]) // 2 :]


def series(result: Result[Run]) -> list[Series]:
    def memory(run: Run) -> float:
        return statistics.median(each["memory_bytes"] for each in _steady(run)) / 2**20

    def goodput(run: Run) -> float:
        return transfer.rate_mbit(_steady(run)) or 0

    row = f"{SendbufSettings.of(result).rtt_ms:g} ms"
    return rounds.series_of(result, row, {MEMORY: memory, GOODPUT: goodput})


def cases(result: Result[Run]) -> dict[str, str]:
    return {each.row: f"{each.row} round trip" for each in series(result)}


def verdict(result: Result[Run]) -> list[str]:
    found = tables.medians(series(result))
    if not all((variant, MEMORY) in found for variant in SendbufSettings.variants):
        return []
    before, after = (
        f"{found[variant, MEMORY]:.1f} MiB at {found[variant, GOODPUT]:.0f} Mb/s"
        for variant in SendbufSettings.variants
    )
    return [
        f"On the {tables.clock(result)}, the sender holds {after} with {KEY}, which needs no "
        f"patch, and {before} without."
    ]


def draw(result: Result[Run]) -> Iterator[Plot]:
    figure, axes = plots.new_axes("Seconds", "MiB")
    for name, runs in rounds.by_variant(result).items():
        for run in runs:
            memory = [each["memory_bytes"] / 2**20 for each in run["samples"]]
            label = WORDS.variant(name) if run is runs[0] else None
            axes.plot(
                range(1, len(memory) + 1), memory, color=COLOURS.get(name, plots.BLUE), label=label
            )
    yield plots.finished("TCP's memory in each run.", figure, axes)

# SPDX-License-Identifier: GPL-2.0-only
"""The plot of a sendbuf result."""

from collections.abc import Iterator

from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots
from nostall_bench.run import rounds
from nostall_bench.sendbuf.runs import Run
from nostall_bench.sendbuf.summary import WORDS

COLOURS = {"unlimited": plots.RED}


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

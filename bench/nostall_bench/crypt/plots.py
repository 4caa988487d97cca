# SPDX-License-Identifier: GPL-2.0-only
"""The plots of a dm-crypt result."""

import itertools
from collections.abc import Iterator

from nostall_bench.crypt import figures
from nostall_bench.crypt.runs import Run
from nostall_bench.crypt.words import WORDS, describe
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots, tables

COLOURS = WORDS.keyed(
    {
        "plain": plots.GREY,
        "default": plots.RED,
        "same-cpu": plots.PINK,
        "submit-from-crypt": plots.GREEN,
        "no-workqueue": plots.AMBER,
        "inline-xtsproxy": plots.SKY,
    }
)


def draw(result: Result[Run]) -> Iterator[Plot]:
    for cell, row in list(figures.grid(result).items())[: plots.MOST_ROWS]:
        where = f"on the {tables.clock(result)}: {describe(cell)}"
        encrypted = {name: each for name, each in row.items() if name != "plain"} or row
        rates = {name: [rate / 1e6 for rate in each.rates] for name, each in encrypted.items()}
        yield plots.each_run(f"Throughput {where}.", "MB/s", WORDS.keyed(rates), COLOURS)
        tails = {
            name: [each.percentile_ns(r) for r in plots.RANKS[:3]] for name, each in row.items()
        }
        if any(itertools.chain(*tails.values())):
            yield plots.tails(
                f"The wait for a request {where}.",
                [f"p{rank:g}" for rank in plots.RANKS[:3]],
                WORDS.keyed(tails),
                COLOURS,
            )
    if traced := figures.records(result, "traced"):
        latencies = WORDS.keyed({run["variant"]: run["latency"] for run in traced})
        yield plots.histograms(
            "A request's time in dm-crypt, in extra runs that bpftrace timed.", latencies, COLOURS
        )

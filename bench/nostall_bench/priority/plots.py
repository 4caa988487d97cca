# SPDX-License-Identifier: GPL-2.0-only
"""The plot of a priority result."""

from collections.abc import Iterator

from nostall_bench.harness import Plot
from nostall_bench.priority.runs import Run
from nostall_bench.priority.summary import WORDS
from nostall_bench.records import Result
from nostall_bench.report import plots
from nostall_bench.run import rounds


def draw(result: Result[Run]) -> Iterator[Plot]:
    runs = rounds.by_variant(result)
    times = {name: [run["urgent_seconds"] for run in each] for name, each in runs.items()}
    yield plots.each_run(
        "The wait for the urgent response.",
        "Seconds",
        WORDS.keyed(times),
        WORDS.keyed({"default": plots.RED}),
    )

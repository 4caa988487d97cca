# SPDX-License-Identifier: GPL-2.0-only
"""The plot of a connect result."""

from collections.abc import Iterator

from nostall_bench.connect import summary
from nostall_bench.connect.runs import Run
from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots

COLOURS = summary.WORDS.keyed({"default": plots.RED, "wider-range": plots.AMBER})


def draw(result: Result[Run]) -> Iterator[Plot]:
    figure, axes = plots.new_axes("Open connections", "Median connect()")
    for name, curve in summary.WORDS.keyed(summary.curves(result)).items():
        axes.plot(
            list(curve), list(curve.values()), "o-", color=COLOURS.get(name, plots.BLUE), label=name
        )
    axes.set_yscale("log")
    plots.as_durations(axes.yaxis)
    yield plots.finished(
        f"connect() as {ConnectSettings.of(result).ports} ports fill.", figure, axes
    )

# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plot of a connect result."""

import statistics
from collections.abc import Iterator

from rich.console import RenderableType

from nostall.units import show_ns
from nostall_bench.connect.runs import AFTER, BEFORE, Run, bands_within
from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.run import rounds
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

EARLY = Metric("connect() below 45% full", "us", more_is_better=False)
LATE = Metric("connect() above 55% full", "us", more_is_better=False)
# How many times slower the later calls must be to call it a cliff.
CLIFF = 2
WORDS = Words(
    "Each outgoing connection to one destination takes a port from a range. This times connect() "
    "as the range fills.",
    {
        "default": Term("the default"),
        "wider-range": Term("a wider range", "net.ipv4.ip_local_port_range is twice as wide."),
        "socket-option": Term("a socket option", "The program sets IP_LOCAL_PORT_RANGE."),
    },
)
COLOURS = WORDS.keyed({"default": plots.RED, "wider-range": plots.AMBER})


def curves(result: Result[Run]) -> dict[str, dict[int, float]]:
    """For each variant, the median nanoseconds by the number of open connections."""
    return {
        variant: {
            bands[0]["connections"]: statistics.median(band["median_ns"] for band in bands)
            for bands in zip(*(run["bands"] for run in runs), strict=True)
        }
        for variant, runs in rounds.by_variant(result).items()
    }


def series(result: Result[Run]) -> list[Series]:
    ports = ConnectSettings.of(result).ports

    def microseconds(run: Run, shares: tuple[float, float]) -> float:
        bands = bands_within(run, ports, shares)
        return statistics.median(band["median_ns"] for band in bands) / 1000

    return rounds.series_of(
        result,
        f"{ports} ports",
        {
            EARLY: lambda run: microseconds(run, BEFORE),
            LATE: lambda run: microseconds(run, AFTER),
        },
    )


def render(result: Result[Run]) -> list[RenderableType]:
    lines = WORDS.keyed(curves(result))
    rows = [
        (str(count), *(show_ns(line[count]) for line in lines.values()))
        for count in next(iter(lines.values()), ())
    ]
    return ["Median time of connect()", tables.table(("Connections", *lines), rows)]


def verdict(result: Result[Run]) -> list[str]:
    found = tables.medians(series(result))
    rises = {
        name: late / found[name, EARLY]
        for (name, m), late in found.items()
        if m == LATE and found[name, EARLY]
    }
    if "default" not in rises:
        return []
    seen = f"On the {tables.clock(result)}, connect() takes {rises['default']:.1f} times as long"
    if rises["default"] < CLIFF:
        return [f"{seen} past half of the ports: no jump was measured."]
    lines = [
        f"{seen} once half of the ports to a destination are taken.",
        "A sysctl can widen the range. That puts the jump off, and cannot remove it.",
    ]
    if "socket-option" in rises:
        effect = "removes it" if rises["socket-option"] < CLIFF else "does not remove it here"
        lines.append(f"IP_LOCAL_PORT_RANGE, which the application must set, {effect}.")
    return lines


def draw(result: Result[Run]) -> Iterator[Plot]:
    figure, axes = plots.new_axes("Open connections", "Median connect()")
    for name, curve in WORDS.keyed(curves(result)).items():
        axes.plot(
            list(curve), list(curve.values()), "o-", color=COLOURS.get(name, plots.BLUE), label=name
        )
    axes.set_yscale("log")
    plots.as_durations(axes.yaxis)
    yield plots.finished(
        f"connect() as {ConnectSettings.of(result).ports} ports fill.", figure, axes
    )

# SPDX-License-Identifier: GPL-2.0-only
"""The pieces that every harness's plots are made of.

Matplotlib is optional and slow to load, so it is imported only when something is drawn.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nostall.units import show_ns
from nostall_bench import harness
from nostall_bench.harness import Plot
from nostall_bench.records import AnyResult, Latency

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a file stays one
    "svg.hashsalt": "nostall",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e8ed",
    "legend.frameon": False,
    "font.size": 9.5,
}
# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, RED, GREEN, AMBER, SKY, PINK = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#56b4e9",
    "#cc79a7",
)
GREY = "#7a8594"
# By variant. One that is not listed is blue.
Colours = Mapping[str, str]

MOST_ROWS = 3
RANKS = (50, 99, 99.9, 99.99)


def new_figure(height: float = 3) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(8.5, height), layout="constrained")


def new_axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = new_figure()
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def as_durations(axis: Axis) -> None:
    from matplotlib.ticker import LogLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high / low > 100 else (1, 2, 5), numticks=12))
    axis.set_major_formatter(lambda value, _: show_ns(value))
    axis.set_minor_formatter("")


def finished(caption: str, figure: Figure, axes: Axes, columns: int = 3) -> Plot:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
    return Plot(caption, figure)


def histograms(caption: str, latencies: Mapping[str, Latency], colours: Colours) -> Plot:
    figure, axes = new_axes("Time", "Count")
    for number, (name, latency) in enumerate(latencies.items()):
        buckets = [bucket for bucket in latency["histogram"] if bucket["min_ns"]]
        # Each variant takes its share of a bucket's width on the logarithmic axis.
        step = 2 ** (0.9 / len(latencies))
        lefts = [bucket["min_ns"] * step**number for bucket in buckets]
        widths = [left * (step - 1) for left in lefts]
        counts = [bucket["count"] for bucket in buckets]
        axes.bar(lefts, counts, widths, align="edge", color=colours.get(name, BLUE), label=name)
    axes.set(xscale="log", yscale="log")
    axes.set_ylim(bottom=0.5)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")
    as_durations(axes.xaxis)
    return finished(caption, figure, axes)


def tails(
    caption: str,
    ranks: Sequence[str],
    lines: Mapping[str, Sequence[float | None]],
    colours: Colours,
) -> Plot:
    figure, axes = new_axes("Percentile", "Time")
    for name, times in lines.items():
        known = {place: time for place, time in enumerate(times) if time}
        axes.plot(
            list(known), list(known.values()), "o-", color=colours.get(name, BLUE), label=name
        )
    axes.set_xticks(range(len(ranks)), ranks)
    axes.set_yscale("log")
    as_durations(axes.yaxis)
    return finished(caption, figure, axes)


def each_run(
    caption: str, unit: str, values: Mapping[str, Sequence[float]], colours: Colours
) -> Plot:
    figure, axes = new_axes(unit, "")
    figure.set_figheight(1 + 0.35 * len(values))
    for place, (name, runs) in enumerate(values.items()):
        axes.barh(
            place, sorted(runs)[len(runs) // 2], 0.6, color=colours.get(name, BLUE), alpha=0.4
        )
        axes.plot(runs, [place] * len(runs), "o", color=colours.get(name, BLUE), markersize=4)
    axes.set_yticks(range(len(values)), list(values))
    axes.invert_yaxis()
    return Plot(f"{caption} A dot is a run, and a bar ends at the middle one.", figure)


def of(result: AnyResult) -> list[Plot]:
    import matplotlib

    draw = harness.every()[result["harness"]].summary.plots
    with matplotlib.rc_context(STYLE):
        return list(draw(result)) if result["runs"] else []


def as_svg(figure: Figure) -> bytes:
    import matplotlib

    output = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # missing glyphs
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    return output.getvalue()

# SPDX-License-Identifier: GPL-2.0-only
"""The plots of each kind of result."""

import io
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from nostall.trace.common import duration, percentile_ns
from nostall_bench.connect import summary as connect_summary
from nostall_bench.crypt import figures as crypt_figures
from nostall_bench.report import tables
from nostall_bench.result import Record, Result
from nostall_bench.run import rounds
from nostall_bench.tcp import figures as tcp_figures
from nostall_bench.tcp import summary as tcp_summary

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
COLOURS = {
    **dict.fromkeys(("off", "default", "before", "unlimited"), RED),
    **dict.fromkeys(("skip", "no-workqueue", "wider-range"), AMBER),
    "plain": "#7a8594",
    "inline-xtsproxy": SKY,
    "same-cpu": PINK,
    "submit-from-crypt": GREEN,
}
MOST_ROWS = 3
RANKS = (50, 99, 99.9, 99.99)


class Plot(NamedTuple):
    caption: str
    figure: Figure


def _colour(variant: str) -> str:
    return COLOURS.get(variant, BLUE)


def _axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8.5, 3), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _as_durations(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high / low > 100 else (1, 2, 5), numticks=12))
    axis.set_major_formatter(FuncFormatter(lambda value, _: duration(value)))
    axis.set_minor_formatter(NullFormatter())


def _finished(caption: str, figure: Figure, axes: Axes) -> Plot:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5)
    return Plot(caption, figure)


def _throughput(where: str, runs: Mapping[str, Record]) -> Plot:
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=(5, 3))
    top = figure.add_subplot(grid[0], ylabel="Mb/s arriving")
    bottom = figure.add_subplot(grid[1], sharex=top, xlabel="Seconds", ylabel="Stalls, ms")
    top.tick_params(labelbottom=False)
    for name, run in runs.items():
        samples = tcp_figures.arrivals(run["samples"])
        start = samples[0]["at"] - samples[0]["seconds"]
        edges = [0, *(each["at"] - start for each in samples)]
        rates = [tcp_figures.rate_mbit([each]) or 0 for each in samples]
        longest = run.get("latency", {}).get("longest_ns")
        label = f"{name}: longest stall {duration(longest)}" if longest else name
        # skip often runs exactly as off does, and would hide it.
        line = ":" if name == "skip" else "-"
        top.stairs(rates, edges, baseline=None, color=_colour(name), label=label, lw=1.8, ls=line)
        stalls = run.get("latency", {}).get("stalls", [])
        times, heights = [s["at"] - start for s in stalls], [s["ns"] / 1e6 for s in stalls]
        bottom.vlines(times, 0, heights, color=_colour(name), linewidth=2)
        bottom.plot(times, heights, "v", color=_colour(name), clip_on=False)
    for phase, span in itertools.groupby(enumerate(samples), lambda each: each[1]["phase"]):
        numbers = [number for number, _ in span]
        for axes in (top, bottom) if phase == "slow" else ():
            axes.axvspan(edges[numbers[0]], edges[numbers[-1] + 1], color="#f0f2f5", zorder=0)
    top.set_ylim(bottom=0)
    bottom.set_ylim(0, max(1, bottom.get_ylim()[1]))
    caption = f"Throughput and stalls of 1 ms or more, {where}. The reader is slow in the grey."
    return _finished(caption, figure, top)


def _histogram(caption: str, latencies: Mapping[str, Record]) -> Plot:
    figure, axes = _axes("Time", "Count")
    for number, (name, latency) in enumerate(latencies.items()):
        buckets = [bucket for bucket in latency["histogram"] if bucket["min_ns"]]
        # Each variant takes its share of a bucket's width on the logarithmic axis.
        step = 2 ** (0.9 / len(latencies))
        lefts = [bucket["min_ns"] * step**number for bucket in buckets]
        widths = [left * (step - 1) for left in lefts]
        counts = [bucket["count"] for bucket in buckets]
        axes.bar(lefts, counts, widths, align="edge", color=_colour(name), label=name)
    axes.set(xscale="log", yscale="log")
    axes.set_ylim(bottom=0.5)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    _as_durations(axes.xaxis)
    return _finished(caption, figure, axes)


def _tails(caption: str, ranks: Sequence[str], lines: Mapping[str, Sequence[float | None]]) -> Plot:
    figure, axes = _axes("Percentile", "Time")
    for name, times in lines.items():
        known = {place: time for place, time in enumerate(times) if time}
        axes.plot(list(known), list(known.values()), "o-", color=_colour(name), label=name)
    axes.set_xticks(range(len(ranks)), ranks)
    axes.set_yscale("log")
    _as_durations(axes.yaxis)
    return _finished(caption, figure, axes)


def _making_room(where: str, runs: Mapping[str, Record]) -> Iterator[Plot]:
    if readers := {name: run for name, run in runs.items() if "at" in run.get("samples", [{}])[0]}:
        yield _throughput(where, readers)
    timed = {
        n: run["latency"] for n, run in runs.items() if run.get("latency", {}).get("histogram")
    }
    if timed:
        yield _histogram(f"The time that TCP takes to make room for a segment, {where}.", timed)
        lines = {
            name: [*(percentile_ns(each["histogram"], rank) for rank in RANKS), each["longest_ns"]]
            for name, each in timed.items()
        }
        ranks = [*(f"p{rank:g}" for rank in RANKS), "longest"]
        yield _tails(
            "The tail of those times. Percentiles are rounded down to a power of two.", ranks, lines
        )


def _tcp(result: Result) -> Iterator[Plot]:
    rows = tcp_figures.grouped(result["runs"])
    for name in (tcp_summary.most_telling(result) or list(rows))[:MOST_ROWS]:
        runs = {column: repeats[0] for column, repeats in rows[name].items()}
        yield from _making_room(f"in {name}, on the {tables.clock(result)}", runs)


def _tcp_path(result: Result) -> Iterator[Plot]:
    return _making_room("across the path", {"reader": result["runs"][0]})


def _each_run(caption: str, unit: str, values: Mapping[str, Sequence[float]]) -> Plot:
    figure, axes = _axes(unit, "")
    figure.set_figheight(1 + 0.35 * len(values))
    for place, (name, runs) in enumerate(values.items()):
        axes.barh(place, sorted(runs)[len(runs) // 2], 0.6, color=_colour(name), alpha=0.4)
        axes.plot(runs, [place] * len(runs), "o", color=_colour(name), markersize=4)
    axes.set_yticks(range(len(values)), list(values))
    axes.invert_yaxis()
    return Plot(f"{caption} A dot is a run, and a bar ends at the middle one.", figure)


def _crypt(result: Result) -> Iterator[Plot]:
    for cell, row in list(crypt_figures.grid(result).items())[:MOST_ROWS]:
        where = f"on the {tables.clock(result)}: {cell.name}"
        encrypted = {name: each for name, each in row.items() if name != "plain"} or row
        rates = {name: [rate / 1e6 for rate in each.rates] for name, each in encrypted.items()}
        yield _each_run(f"Throughput {where}.", "MB/s", rates)
        tails = {name: [each.percentile_ns(r) for r in RANKS[:3]] for name, each in row.items()}
        if any(itertools.chain(*tails.values())):
            yield _tails(f"fio's latency {where}.", [f"p{rank:g}" for rank in RANKS[:3]], tails)
    if traced := crypt_figures.records(result, "traced"):
        latencies = {run["variant"]: run["latency"] for run in traced}
        yield _histogram("A request's time in dm-crypt, by bpftrace, in separate runs.", latencies)


def _sendbuf(result: Result) -> Iterator[Plot]:
    figure, axes = _axes("Seconds", "MiB")
    for name, runs in rounds.by_variant(result).items():
        for run in runs:
            memory = [each["memory_bytes"] / 2**20 for each in run["samples"]]
            label = name if run is runs[0] else None
            axes.plot(range(1, len(memory) + 1), memory, color=_colour(name), label=label)
    yield _finished("TCP's memory in each run.", figure, axes)


def _priority(result: Result) -> Iterator[Plot]:
    runs = rounds.by_variant(result)
    times = {name: [run["urgent_seconds"] for run in each] for name, each in runs.items()}
    yield _each_run("The wait for the urgent response.", "Seconds", times)


def _connect(result: Result) -> Iterator[Plot]:
    figure, axes = _axes("Open connections", "Median connect()")
    for name, curve in connect_summary.curves(result).items():
        axes.plot(list(curve), list(curve.values()), "o-", color=_colour(name), label=name)
    axes.set_yscale("log")
    _as_durations(axes.yaxis)
    yield _finished(f"connect() as {result['settings']['ports']} ports fill.", figure, axes)


PLOTTERS: dict[str, Callable[[Result], Iterator[Plot]]] = {
    "tcp": _tcp,
    "tcp-path": _tcp_path,
    "crypt": _crypt,
    "sendbuf": _sendbuf,
    "priority": _priority,
    "connect": _connect,
}


def of(result: Result) -> list[Plot]:
    if not result["runs"] or result["harness"] not in PLOTTERS:
        return []
    with matplotlib.rc_context(STYLE):
        return list(PLOTTERS[result["harness"]](result))


def as_svg(figure: Figure) -> bytes:
    output = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # missing glyphs
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    return output.getvalue()

# SPDX-License-Identifier: GPL-2.0-only
"""The plots of a TCP result."""

import itertools
from collections.abc import Iterator, Mapping

from nostall.trace.common import duration, percentile_ns
from nostall_bench.harness import Plot
from nostall_bench.records import Record, Result
from nostall_bench.report import plots, tables
from nostall_bench.tcp import figures, summary

COLOURS = {"off": plots.RED, "before": plots.RED, "skip": plots.AMBER}


def _throughput(where: str, runs: Mapping[str, Record]) -> Plot:
    figure = plots.new_figure(height=4.2)
    grid = figure.add_gridspec(2, height_ratios=(5, 3))
    top = figure.add_subplot(grid[0], ylabel="Mb/s arriving")
    bottom = figure.add_subplot(grid[1], sharex=top, xlabel="Seconds", ylabel="Stalls, ms")
    top.tick_params(labelbottom=False)
    for name, run in runs.items():
        samples = figures.arrivals(run["samples"])
        start = samples[0]["at"] - samples[0]["seconds"]
        edges = [0, *(each["at"] - start for each in samples)]
        rates = [figures.rate_mbit([each]) or 0 for each in samples]
        longest = run.get("latency", {}).get("longest_ns")
        label = f"{name}: longest stall {duration(longest)}" if longest else name
        # skip often runs exactly as off does, and would hide it.
        line = ":" if name == "skip" else "-"
        top.stairs(
            rates,
            edges,
            baseline=None,
            color=COLOURS.get(name, plots.BLUE),
            label=label,
            lw=1.8,
            ls=line,
        )
        stalls = run.get("latency", {}).get("stalls", [])
        times, heights = [s["at"] - start for s in stalls], [s["ns"] / 1e6 for s in stalls]
        bottom.vlines(times, 0, heights, color=COLOURS.get(name, plots.BLUE), linewidth=2)
        bottom.plot(times, heights, "v", color=COLOURS.get(name, plots.BLUE), clip_on=False)
    for phase, span in itertools.groupby(enumerate(samples), lambda each: each[1]["phase"]):
        numbers = [number for number, _ in span]
        for axes in (top, bottom) if phase == "slow" else ():
            axes.axvspan(edges[numbers[0]], edges[numbers[-1] + 1], color="#f0f2f5", zorder=0)
    top.set_ylim(bottom=0)
    bottom.set_ylim(0, max(1, bottom.get_ylim()[1]))
    caption = f"Throughput and stalls of 1 ms or more, {where}. The reader is slow in the grey."
    return plots.finished(caption, figure, top)


def _making_room(where: str, runs: Mapping[str, Record]) -> Iterator[Plot]:
    if readers := {name: run for name, run in runs.items() if "at" in run.get("samples", [{}])[0]}:
        yield _throughput(where, readers)
    timed = {
        n: run["latency"] for n, run in runs.items() if run.get("latency", {}).get("histogram")
    }
    if timed:
        yield plots.histograms(
            f"The time that TCP takes to make room for a segment, {where}.", timed, COLOURS
        )
        lines = {
            name: [
                *(percentile_ns(each["histogram"], rank) for rank in plots.RANKS),
                each["longest_ns"],
            ]
            for name, each in timed.items()
        }
        ranks = [*(f"p{rank:g}" for rank in plots.RANKS), "longest"]
        yield plots.tails(
            "The tail of those times. Percentiles are rounded down to a power of two.",
            ranks,
            lines,
            COLOURS,
        )


def draw(result: Result) -> Iterator[Plot]:
    rows = figures.grouped(result["runs"])
    for name in (summary.most_telling(result) or list(rows))[: plots.MOST_ROWS]:
        runs = {column: repeats[0] for column, repeats in rows[name].items()}
        yield from _making_room(f"in {name}, on the {tables.clock(result)}", runs)


def draw_path(result: Result) -> Iterator[Plot]:
    return _making_room("across the path", {"reader": result["runs"][0]})

# SPDX-License-Identifier: GPL-2.0-only
"""The plots of a TCP result."""

import itertools
from collections.abc import Iterator, Mapping

from nostall.trace.common import percentile_ns
from nostall.units import show_ns
from nostall_bench.harness import Plot
from nostall_bench.net.transfer import rate_mbit
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.tcp.report import figures, summary, words
from nostall_bench.tcp.report.words import WORDS
from nostall_bench.tcp.runs import Observed, PathRun, Run, reader_samples

COLOURS = WORDS.keyed({"off": plots.RED, "before": plots.RED, "skip": plots.AMBER})


def _throughput(where: str, runs: Mapping[str, Observed]) -> Plot:
    figure = plots.new_figure(height=4.2)
    grid = figure.add_gridspec(2, height_ratios=(5, 3))
    top = figure.add_subplot(grid[0], ylabel="Mb/s arriving")
    bottom = figure.add_subplot(grid[1], sharex=top, xlabel="Seconds", ylabel="Stalls, ms")
    top.tick_params(labelbottom=False)
    for name, run in runs.items():
        samples = figures.arrivals(reader_samples(run))
        start = samples[0]["at"] - samples[0]["seconds"]
        edges = [0, *(each["at"] - start for each in samples)]
        rates = [rate_mbit([each]) or 0 for each in samples]
        longest = run["latency"]["longest_ns"] if "latency" in run else None
        label = f"{name}: longest stall {show_ns(longest)}" if longest else name
        colour = COLOURS.get(name, plots.BLUE)
        # Dropping often runs exactly as the limit off does, and would hide it.
        line = ":" if name == WORDS.variant("skip") else "-"
        top.stairs(rates, edges, baseline=None, color=colour, label=label, lw=1.8, ls=line)
        stalls = run["latency"].get("stalls", []) if "latency" in run else []
        times, heights = [s["at"] - start for s in stalls], [s["ns"] / 1e6 for s in stalls]
        bottom.vlines(times, 0, heights, color=colour, linewidth=2)
        bottom.plot(times, heights, "v", color=colour, clip_on=False)
    for phase, span in itertools.groupby(enumerate(samples), lambda each: each[1]["phase"]):
        numbers = [number for number, _ in span]
        for axes in (top, bottom) if phase == "slow" else ():
            axes.axvspan(edges[numbers[0]], edges[numbers[-1] + 1], color="#f0f2f5", zorder=0)
    top.set_ylim(bottom=0)
    bottom.set_ylim(0, max(1, bottom.get_ylim()[1]))
    caption = f"Throughput and stalls of 1 ms or more ({where}). The reader is slow in the grey."
    return plots.finished(caption, figure, top, columns=2)


def _making_room(where: str, runs: Mapping[str, Observed]) -> Iterator[Plot]:
    if readers := {name: run for name, run in runs.items() if reader_samples(run)}:
        yield _throughput(where, readers)
    traced = {name: run["latency"] for name, run in runs.items() if "latency" in run}
    timed = {name: latency for name, latency in traced.items() if latency["histogram"]}
    if timed:
        yield plots.histograms(
            f"The time that TCP takes to make room for a packet ({where}).", timed, COLOURS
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
            "The tail of those times: at p99, 99% were shorter. All but the longest are rounded "
            "down to a power of two.",
            ranks,
            lines,
            COLOURS,
        )


def draw(result: Result[Run]) -> Iterator[Plot]:
    rows, cases = figures.grouped(result["runs"]), words.cases(result)
    for name in (summary.most_telling(result) or list(rows))[: plots.MOST_ROWS]:
        runs = {column: repeats[0] for column, repeats in rows[name].items()}
        yield from _making_room(f"{cases[name]}; {tables.clock(result)}", WORDS.keyed(runs))


def draw_path(result: Result[PathRun]) -> Iterator[Plot]:
    return _making_room(tables.clock(result), {"reader": result["runs"][0]})

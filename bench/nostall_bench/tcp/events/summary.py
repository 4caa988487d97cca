# SPDX-License-Identifier: GPL-2.0-only
"""The figures, tables and verdict of the events."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from rich.console import RenderableType

from nostall.units import show_ns
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.series import Metric, Series
from nostall_bench.tcp.events.settings import COLUMNS, EVENTS, Event, Run
from nostall_bench.tcp.report import words
from nostall_bench.tcp.report.figures import GOODPUT
from nostall_bench.words import Term, Words

RECEIVER = Metric("receiver's longest stall", "ms", more_is_better=False, margin=0.2)
SENDER = Metric("sender's longest stall", "ms", more_is_better=False, margin=0.2)
FIGURES: dict[Metric, Callable[[Run], float]] = {
    RECEIVER: lambda run: run.get("receiver_ns", 0) / 1e6,
    SENDER: lambda run: run.get("sender_ns", 0) / 1e6,
    GOODPUT: lambda run: run.get("goodput_mbit", 0),
}
WORDS = Words(
    "Some of TCP's work grows with the window, and a CPU does nothing else until it is done. This "
    "makes one such thing happen to a large window, and times the longest stall.",
    variants={
        "off": Term("limit off", "All of the work is done at once, as without the patch."),
        "ours": Term("limit on", "Above the limit, the work is cut short or left to a worker."),
    },
    figures={GOODPUT.name: Term("throughput", "Over the two windows that follow the event.")},
    others=(
        *words.WORDS.others,
        Term("provoked", "It takes a hostile peer, or packets that no network card delivers."),
    ),
)


def _event(run: Run) -> Event:
    return EVENTS.get(run["event"], Event(run["event"]))


def _name(run: Run) -> str:
    return f"{run['event']}-{run['window_mib']}" if run["window_mib"] else run["event"]


def _in_order(result: Result[Run]) -> list[Run]:
    """Guests side by side finish their runs in any order."""
    places = {name: place for place, name in enumerate(EVENTS)}
    return sorted(
        result["runs"], key=lambda run: (places.get(run["event"], len(places)), run["window_mib"])
    )


def cases(result: Result[Run]) -> dict[str, str]:
    return {
        _name(run): _event(run).words + f", {run['window_mib']} MiB" * bool(run["window_mib"])
        for run in _in_order(result)
    }


def series(result: Result[Run]) -> list[Series]:
    values: dict[tuple[str, Metric, str], list[float]] = {}
    for run in _in_order(result):
        for metric, figure in FIGURES.items():
            if value := figure(run):
                values.setdefault((_name(run), metric, run["column"]), []).append(value)
    return [Series(row, column, metric, each) for (row, metric, column), each in values.items()]


def _of_repeats(result: Result[Run]) -> Callable[[Sequence[float]], float]:
    """On a real CPU, the longest of several runs tells more of the host than of the kernel."""
    return median if tables.clock(result) == tables.REAL_CPU else max


def render(result: Result[Run]) -> list[RenderableType]:
    named, parts = cases(result), list[RenderableType]()
    titles = {
        RECEIVER: "The longest stall at the receiver",
        SENDER: "The longest stall at the sender",
        GOODPUT: "Throughput after the event",
    }
    for metric, title in titles.items():
        rows: dict[str, dict[str, str]] = {}
        for each in (each for each in series(result) if each.metric == metric):
            rows.setdefault(named[each.row], {})[each.variant] = (
                f"{median(each.values):.0f} Mb/s"
                if metric == GOODPUT
                else show_ns(_of_repeats(result)(each.values) * 1e6)
            )
        lines = [(case, *(row.get(name, "-") for name in COLUMNS)) for case, row in rows.items()]
        if lines:
            parts += ["", title, tables.table(("Case", *map(WORDS.variant, COLUMNS)), lines)]
    return parts


def _longest_ns(run: Run) -> int:
    return max(run.get("receiver_ns", 0), run.get("sender_ns", 0))


def _reached_its_path(run: Run) -> bool:
    paths = _event(run).paths
    return not paths or any(run["counters"].get(f"TcpExt{name}") for name in paths)


def verdict(result: Result[Run]) -> list[str]:
    named, lines = cases(result), []
    for column in COLUMNS:
        stalls = [
            (_of_repeats(result)(each.values), each.row)
            for each in series(result)
            if each.variant == column and each.metric != GOODPUT
        ]
        if stalls:
            longest_ms, row = max(stalls)
            lines.append(
                f"With the {WORDS.variant(column)}, the longest stall is "
                f"{show_ns(longest_ms * 1e6)} ({named[row]}; {tables.clock(result)})."
            )
    missed = [
        run for run in result["runs"] if run["column"] == "ours" and not _reached_its_path(run)
    ]
    if missed:
        listed = "; ".join(dict.fromkeys(named[_name(run)] for run in missed))
        lines.append(f"These did not reach the work that the limit bounds: {listed}.")
    return lines


def draw(result: Result[Run]) -> Iterator[Plot]:
    stalls: dict[str, list[float]] = {}
    for run in _in_order(result):
        stalls.setdefault(WORDS.variant(run["column"]), []).append(_longest_ns(run) / 1e6)
    caption = f"The longest stall of each event, on the {tables.clock(result)}."
    yield plots.each_run(caption, "ms", stalls, {WORDS.variant("off"): plots.RED})

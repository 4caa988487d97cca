# SPDX-License-Identifier: GPL-2.0-only
"""The tables that show a TCP result."""

from collections.abc import Callable, Mapping

from rich.console import RenderableType

from nostall.units import show_ns
from nostall_bench.records import Result
from nostall_bench.report import tables
from nostall_bench.tcp import bottleneck
from nostall_bench.tcp.report import words
from nostall_bench.tcp.report.figures import Figures, by_row, byte_check, figures, grouped
from nostall_bench.tcp.report.words import WORDS
from nostall_bench.tcp.rows import Row
from nostall_bench.tcp.runs import Run
from nostall_bench.tcp.settings import COLUMNS, PROFILE_COLUMNS

# By the words for a row, and then by column.
Rows = Mapping[str, Mapping[str, Figures]]


def _number(value: float | None, style: str, unit: str) -> str:
    return "-" if value is None else f"{value:{style}} {unit}"


def _count(cell: Figures, count: int) -> str:
    return str(count) if cell.overflowed or cell.drops else "-"


def _lost(cell: Figures) -> str:
    return str(cell.bystander_lost or 0) if cell.bystander_wake_ns else "-"


SECTIONS: dict[str, Callable[[Figures], str]] = {
    "The longest stall, while the buffer held more than the limit": lambda f: show_ns(f.above_ns),
    "The longest stall, while it held no more": lambda f: show_ns(f.within_ns),
    "Another flow's worst wait": lambda f: show_ns(f.bystander_ns),
    "Its worst wait for the CPU alone": lambda f: show_ns(f.bystander_wake_ns),
    "Its packets lost in the CPU's full backlog, each of which costs it 200 ms": _lost,
    "Throughput": lambda f: _number(f.goodput_mbit, ".0f", "Mb/s"),
    "Throughput of the slowest run": lambda f: _number(
        min(f.goodputs) if len(f.goodputs) > 1 else None, ".0f", "Mb/s"
    ),
    "Packets collapsed": lambda f: _count(f, f.collapsed),
    "Slices": lambda f: _count(f, f.slices),
    "Packets dropped": lambda f: _count(f, f.drops),
    "The stall on a hostile peer's last packet": lambda f: show_ns(f.last_segment_ns),
}


def _section(title: str, rows: Rows, show: Callable[[Figures], str]) -> list[RenderableType]:
    shown = [column for column in COLUMNS if any(column in columns for columns in rows.values())]
    lines = [
        (case, *(show(columns[column]) if column in columns else "-" for column in shown))
        for case, columns in rows.items()
    ]
    if lines := [line for line in lines if set(line[1:]) - {"-"}]:
        return ["", title, tables.table(("Case", *map(WORDS.variant, shown)), lines)]
    return []


def _setup(result: Result[Run]) -> list[RenderableType]:
    limits = sorted({run["cell"]["limit"] for run in result["runs"]})
    return [
        f"The limit is {' or '.join(map(str, limits))} bytes. Unless a case says otherwise, the "
        f"link carries {Row.rate_mbit} Mb/s, and a round trip takes {Row.rtt_ms} ms. A dash is a "
        "case that was not run, or had nothing to measure.",
    ]


def _calm(rows: Rows) -> list[str]:
    return [case for case, row in rows.items() if not any(f.overflowed for f in row.values())]


def _notes(rows: Rows) -> list[RenderableType]:
    groups = {
        "Nothing collapsed, so the limit plays no part": _calm(rows),
        "Times are the longest of several runs, and the rest are medians": [
            case for case, columns in rows.items() if any(f.runs > 1 for f in columns.values())
        ],
    }
    return [f"{text}, in: {'; '.join(cases)}." for text, cases in groups.items() if cases]


def _profiles(result: Result[Run], cases: Mapping[str, str]) -> list[RenderableType]:
    lines = []
    for name, columns in grouped(result["runs"]).items():
        for column in (each for each in PROFILE_COLUMNS if each in columns):
            if not (runs := [run for run in columns[column] if "held_by" in run]):
                continue
            goodput = figures(runs).goodput_mbit or 0
            causes = {bottleneck.name(run["held_by"], run["cell"]["row"], goodput) for run in runs}
            cpu = f"{max(run['held_by']['cpu'] for run in runs):.0%}"
            measured = f"{goodput:.0f} Mb/s", cpu, " or ".join(sorted(causes))
            lines.append((cases[name], WORDS.variant(column), *measured))
    return ["", *tables.by_row(("With", "Throughput", "CPU", "Held down by"), lines)]


def render(result: Result[Run]) -> list[RenderableType]:
    cases, defined = words.cases(result), words.rows_of(result)
    rows = {cases[name]: columns for name, columns in by_row(result["runs"]).items()}
    unobserved = {cases[n]: rows[cases[n]] for n, row in defined.items() if not row.observed}
    parts: list[RenderableType] = [
        *(_setup(result) if rows else ()),
        *_notes(rows),
        *(part for title, show in SECTIONS.items() for part in _section(title, rows, show)),
        *_section("CPU for each byte", unobserved, lambda f: _number(f.ns_per_byte, ".6g", "ns")),
        *_profiles(result, cases),
        *byte_check(result["runs"]),
    ]
    for name in most_telling(result)[:1]:
        latencies = {
            column: runs[0]["latency"]
            for column, runs in grouped(result["runs"])[name].items()
            if "latency" in runs[0]
        }
        title = f"Packets, by the time that making room for one took, in one run: {cases[name]}"
        parts += ["", title, tables.histograms(WORDS.keyed(latencies))]
    return parts


def most_telling(result: Result[Run]) -> list[str]:
    """The rows in which something collapsed, the longest stall first."""
    stalls = {
        name: max(cell.longest_ns for cell in columns.values())
        for name, columns in by_row(result["runs"]).items()
        if any(cell.collapsed and cell.longest_ns for cell in columns.values())
    }
    return sorted(stalls, key=stalls.__getitem__, reverse=True)


def _slowed(case: str, columns: Mapping[str, Figures]) -> list[str]:
    """A median would hide these."""
    off, ours = (columns[each].goodputs if each in columns else () for each in ("off", "ours"))
    if not (slow := [each for each in ours if off and each < min(off) / 2]):
        return []
    return [
        f"With the limit on, {len(slow)} of {len(ours)} runs had under half the throughput of the "
        f"slowest with it off: down to {min(slow):.0f} Mb/s, against {min(off):.0f} ({case})."
    ]


def verdict(result: Result[Run]) -> list[str]:
    rows, clock = by_row(result["runs"]), tables.clock(result)
    cases, defined = words.cases(result), words.rows_of(result)
    lines = []
    for name in most_telling(result)[:1]:
        times = ", and ".join(
            f"{show_ns(rows[name][column].longest_ns)} with the {WORDS.variant(column)}"
            for column in ("off", "ours")
            if column in rows[name]
        )
        lines += [f"The longest stall is {times} ({cases[name]}; {clock})."] if times else []
    if lines and (calm := _calm(rows)):
        lines.append(
            f"In {len(calm)} of the {len(rows)} cases nothing collapsed, so the patch had "
            "nothing to do."
        )
    if not lines and any("latency" in run for run in result["runs"]):
        lines.append("Nothing collapsed: this run did not reach the work that the limit bounds.")
    for name, columns in rows.items():
        lines += _slowed(cases[name], columns)
        before, after = (columns[c].goodput_mbit if c in columns else None for c in PROFILE_COLUMNS)
        if before and after:
            lines.append(
                f"With a round trip of {defined[name].rtt_ms:g} ms, on the {clock}, large buffers "
                f"give {after / before:.1f} times the throughput, and need no patch to do so."
            )
    return lines

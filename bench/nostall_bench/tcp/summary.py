# SPDX-License-Identifier: GPL-2.0-only
"""The tables that show a TCP result."""

from collections.abc import Callable, Mapping

from rich.console import RenderableType

from nostall.trace.common import duration
from nostall_bench.records import Result
from nostall_bench.report import tables
from nostall_bench.tcp import bottleneck
from nostall_bench.tcp.figures import Figures, by_row, byte_check, figures, grouped
from nostall_bench.tcp.runs import (
    Run,
)
from nostall_bench.tcp.settings import COLUMNS, PROFILE_COLUMNS

Rows = Mapping[str, Mapping[str, Figures]]

CAUSES = {
    "small-writes": "While the reader is slow, the sender makes 100-byte writes",
    "mtu-drop": "As the reader first slows, the path's MTU drops from 9000 to 1500",
    "lower-rcvbuf": "As it first slows, the reader halves SO_RCVBUF",
    "offloads-off": "Provoked: as the reader first slows, the sender's offloads are turned off",
    "gaps": "Provoked: a hostile peer sends every fourth byte",
    "overlaps": "Provoked: a hostile peer sends tiny overlapping segments behind a hole",
}


def _time(nanoseconds: int | None) -> str:
    return duration(nanoseconds) if nanoseconds else "-"


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _section(title: str, rows: Rows, show: Callable[[Figures], str]) -> list[RenderableType]:
    lines = [
        (name, *(show(columns[column]) if column in columns else "-" for column in COLUMNS))
        for name, columns in rows.items()
    ]
    if lines := [line for line in lines if set(line[1:]) != {"-"}]:
        return ["", title, tables.table(("Row", *COLUMNS), lines)]
    return []


def _notes(result: Result[Run], rows: Rows) -> list[RenderableType]:
    defined = {run["cell"]["row"]["name"]: run["cell"]["row"] for run in result["runs"]}
    groups = {
        cause: [name for name, row in defined.items() if key in (row["trigger"], row["workload"])]
        for key, cause in CAUSES.items()
    }
    groups["Nothing collapsed, so the limit plays no part"] = [
        name
        for name, columns in rows.items()
        if not any(cell.overflowed for cell in columns.values())
    ]
    groups["Several runs, of which times are the longest and the rest are medians"] = [
        name for name, columns in rows.items() if any(cell.runs > 1 for cell in columns.values())
    ]
    return [f"{text} ({', '.join(names)})." for text, names in groups.items() if names]


def _profiles(result: Result[Run]) -> list[RenderableType]:
    lines = []
    for name, columns in grouped(result["runs"]).items():
        for column in (each for each in PROFILE_COLUMNS if each in columns):
            if not (runs := [run for run in columns[column] if "held_by" in run]):
                continue
            goodput = figures(runs).goodput_mbit or 0
            causes = {bottleneck.name(run["held_by"], run["cell"]["row"], goodput) for run in runs}
            cpu = f"{max(run['held_by']['cpu'] for run in runs):.0%}"
            lines.append((name, column, f"{goodput:.0f}", cpu, " or ".join(sorted(causes))))
    headings = "Row", "Sysctls", "Mb/s", "CPU", "Limited by"
    title = 'The published "before" settings, and the long-fat-path profile'
    return ["", title, tables.table(headings, lines)] if lines else []


def render(result: Result[Run]) -> list[RenderableType]:
    rows = by_row(result["runs"])
    limits = sorted({run["cell"]["limit"] for run in result["runs"]})
    unobserved = {
        (name := run["cell"]["row"]["name"]): rows[name]
        for run in result["runs"]
        if not run["cell"]["row"]["observed"]
    }
    parts: list[RenderableType] = [
        f"off: the stock behaviour. Above {' or '.join(map(str, limits))} bytes, skip drops "
        "instead of collapsing, as published, and ours slices.",
        "A row's name ends in its buffer, in MiB.",
        *_section("Longest call that began above the limit", rows, lambda f: _time(f.above_ns)),
        *_section("Longest call at or below the limit", rows, lambda f: _time(f.within_ns)),
        *_section("The bystander's worst round trip", rows, lambda f: _time(f.bystander_ns)),
        *_section(
            "Goodput in Mb/s: the later fast phases, less what was already buffered",
            rows,
            lambda f: _number(f.goodput_mbit, ".0f"),
        ),
        *_section(
            "Packets collapsed / slices / drops",
            rows,
            lambda f: f"{f.collapsed} / {f.slices} / {f.drops}" if f.overflowed or f.drops else "-",
        ),
        *_section(
            "Not bounded: the FIN that purges the gaps, or the byte that fills the hole",
            rows,
            lambda f: _time(f.last_segment_ns),
        ),
        *_section("CPU for each byte, in ns", unobserved, lambda f: _number(f.ns_per_byte, ".5g")),
        *_profiles(result),
        *_notes(result, rows),
        *byte_check(result["runs"]),
    ]
    for name in most_telling(result)[:1]:
        latencies = {
            column: runs[0]["latency"]
            for column, runs in grouped(result["runs"])[name].items()
            if "latency" in runs[0]
        }
        parts += ["", f"Calls of tcp_try_rmem_schedule in {name}", tables.histograms(latencies)]
    return parts


def most_telling(result: Result[Run]) -> list[str]:
    """The rows in which something collapsed, the longest stall first."""
    stalls = {
        name: max(cell.longest_ns for cell in columns.values())
        for name, columns in by_row(result["runs"]).items()
        if any(cell.collapsed and cell.longest_ns for cell in columns.values())
    }
    return sorted(stalls, key=stalls.__getitem__, reverse=True)


def verdict(result: Result[Run]) -> list[str]:
    rows, clock = by_row(result["runs"]), tables.clock(result)
    defined = {run["cell"]["row"]["name"]: run["cell"]["row"] for run in result["runs"]}
    lines = []
    for name in most_telling(result)[:1]:
        cause = CAUSES.get(defined[name]["trigger"]) or CAUSES.get(defined[name]["workload"], "")
        times = ", ".join(
            f"{duration(rows[name][column].longest_ns)} {words}"
            for column, words in (("off", "with no limit"), ("ours", "with the limit"))
            if column in rows[name]
        )
        case = f"{name}{' (provoked)' if cause.startswith('Provoked') else ''}"
        lines += [f"In {case}, on the {clock}, the longest stall is {times}."] if times else []
    if not lines and any("latency" in run for run in result["runs"]):
        lines.append("Nothing collapsed: this run did not reach the path that the limit bounds.")
    for name, columns in rows.items():
        before, after = (columns[c].goodput_mbit if c in columns else None for c in PROFILE_COLUMNS)
        if before and after:
            lines.append(
                f"At {defined[name]['rtt_ms']:g} ms, on the {clock}, large buffers give "
                f"{after / before:.1f} times the goodput. That is the sysctls, not the patch."
            )
    return lines

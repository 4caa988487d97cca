# SPDX-License-Identifier: GPL-2.0-only
"""The tables that show a TCP result."""

from collections.abc import Callable, Mapping

from rich.console import RenderableType

from nostall.sysctl.profiles import COLLAPSE_LIMIT_KEY
from nostall_bench import tables
from nostall_bench.result import Result
from nostall_bench.tcp import calibration
from nostall_bench.tcp.figures import Figures, by_row
from nostall_bench.tcp.settings import COLUMNS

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
    return tables.duration(nanoseconds) if nanoseconds else "-"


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


def _notes(result: Result, rows: Rows) -> list[RenderableType]:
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


def render(result: Result) -> list[RenderableType]:
    rows = by_row(result["runs"])
    limits = sorted({run["cell"]["limit"] for run in result["runs"]})
    unobserved = {
        (name := run["cell"]["row"]["name"]): rows[name]
        for run in result["runs"]
        if not run["cell"]["row"]["observed"]
    }
    parts: list[RenderableType] = [
        f"TCP with a limit of {' or '.join(map(str, limits))} bytes",
        tables.describe_machine(result),
        "off: the stock behaviour. skip: drop instead of collapsing, as published. ours: slices.",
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
        *_notes(result, rows),
    ]
    # The first row that stalls shows what the calls look like.
    for name, columns in rows.items():
        if any(cell.collapsed and cell.above_ns for cell in columns.values()):
            latencies = {
                run["cell"]["column"]: run["latency"]
                for run in result["runs"]
                if run["cell"]["row"]["name"] == name
            }
            title = f"Calls of tcp_try_rmem_schedule in {name}"
            return [*parts, "", title, tables.histograms(latencies)]
    return parts


def render_calibration(result: Result) -> list[RenderableType]:
    budget_ns = result["settings"]["budget_ns"]
    budget = tables.duration(budget_ns)
    tried = calibration.trials(result["runs"])
    if chosen := calibration.best(tried, budget_ns):
        verdict = f"For stalls of at most {budget}: {COLLAPSE_LIMIT_KEY} = {chosen.limit}"
    elif all(trial.whole_ns for trial in tried):
        verdict = f"No limit that was tried keeps stalls within {budget}: allow more."
    else:
        verdict = "Nothing collapsed, so nothing was measured: is this machine too slow or busy?"
    return [
        "TCP calibration: 100-byte writes overflow an idle reader's buffer",
        tables.describe_machine(result),
        tables.table(
            ("Limit", "Whole collapse\nat the limit", "Longest\nslice"),
            [(str(each.limit), _time(each.whole_ns), _time(each.slice_ns)) for each in tried],
        ),
        verdict,
    ]

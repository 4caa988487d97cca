# SPDX-License-Identifier: GPL-2.0-only
"""The figures of a TCP result, and the tables that show them."""

from dataclasses import dataclass

from rich.console import RenderableType

from nostall_bench import tables
from nostall_bench.result import Record, Result

DROP_COUNTERS = ("TCPRcvQDrop", "TCPOFODrop", "OfoPruned", "TCPZeroWindowDrop")


@dataclass(frozen=True)
class Figures:
    case: str
    buffer_bytes: int
    limit: int
    longest_ns: int | None
    collapsed: int
    slices: int
    drops: int
    goodput_mbit: float | None


def goodput_mbit(run: Record) -> float | None:
    """The rate once the flow has ramped up, and without what the buffer already held."""
    samples = run["samples"]
    if run["workload"] == "iperf3":
        steady = samples[len(samples) // 2 :]
    else:
        steady = [s for s in samples if s["phase"] == "fast" and s["cycle"] > 1 and s["second"] > 1]
    seconds: float = sum(sample["seconds"] for sample in steady)
    received: int = sum(sample["bytes"] for sample in steady)
    return received * 8 / seconds / 1e6 if seconds else None


def figures(run: Record) -> Figures:
    counters, sysctls = run["counters"], run["sysctls"]
    return Figures(
        case=run["case"],
        buffer_bytes=int(sysctls["net.ipv4.tcp_rmem"].split()[2]),
        limit=int(sysctls.get("net.ipv4.tcp_collapse_max_bytes", 0)),
        longest_ns=run["latency"]["longest_ns"],
        collapsed=counters["TcpExtTCPRcvCollapsed"],
        slices=counters.get("TcpExtTCPCollapseSlice", 0),
        drops=sum(counters[f"TcpExt{name}"] for name in DROP_COUNTERS),
        goodput_mbit=goodput_mbit(run),
    )


def _mib(size: int) -> str:
    return f"{size / 2**20:.4g} MiB"


def _rate(mbit: float | None) -> str:
    return "-" if mbit is None else f"{mbit:.0f}"


def render(result: Result) -> list[RenderableType]:
    settings = result["settings"]
    rows = [figures(run) for run in result["runs"]]
    parts: list[RenderableType] = [
        f"TCP at {settings['rtt_ms']:g} ms and {settings['rate_mbit']} Mb/s: {settings['cycles']} "
        f"cycles of {settings['fast_seconds']} s fast and {settings['slow_seconds']} s at "
        f"{settings['slow_percent']:g}%{'' if settings['last_slow'] else ', ending fast'}",
        tables.describe_machine(result),
        tables.table(
            (
                "Case",
                "Buffer",
                "Limit",
                "Longest\ncall",
                "Packets\ncollapsed",
                "Slices",
                "Drops",
                "Mb/s",
            ),
            [
                (
                    row.case,
                    _mib(row.buffer_bytes),
                    _mib(row.limit) if row.limit else "off",
                    tables.duration(row.longest_ns),
                    str(row.collapsed),
                    str(row.slices),
                    str(row.drops),
                    _rate(row.goodput_mbit),
                )
                for row in rows
            ],
        ),
        "Mb/s: the fast phases after the first, less the first second of each; for iperf3, "
        "its second half.",
    ]
    if any(run["provoked"] for run in result["runs"]):
        parts.append(
            "Provoked: as the reader first slows, the sender's offloads are turned off, so that "
            "packets cost more memory than the offered window allowed for."
        )
    if quiet := [row.case for row in rows if not row.collapsed and not row.slices]:
        parts.append(f"Nothing collapsed in {', '.join(quiet)}: the limit plays no part there.")
    if stalled := {
        run["case"]: run["latency"]
        for run, row in zip(result["runs"], rows, strict=True)
        if row.collapsed or row.slices
    }:
        parts += ["", "Calls of tcp_try_rmem_schedule", tables.histograms(stalled)]
    by_case = {row.case: row for row in rows}
    off, on = by_case.get("provoked-off"), by_case.get("provoked-on")
    if off and on and off.collapsed and on.slices:
        parts.append(
            f"Before and after, provoked, on the {tables.clock(result)}: longest call "
            f"{tables.duration(off.longest_ns)} -> {tables.duration(on.longest_ns)}, "
            f"{off.drops} -> {on.drops} drops, "
            f"{_rate(off.goodput_mbit)} -> {_rate(on.goodput_mbit)} Mb/s."
        )
    return parts

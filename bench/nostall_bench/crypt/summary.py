# SPDX-License-Identifier: GPL-2.0-only
"""The figures of a dm-crypt result, and the tables that show them."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from rich.console import RenderableType

from nostall_bench import tables
from nostall_bench.result import Record, Result


@dataclass(frozen=True)
class Figures:
    megabytes_per_second: list[float]
    read_ns: float
    write_ns: float
    counters: Counter[str]

    @property
    def throughput(self) -> float:
        return median(self.megabytes_per_second)


def _figures(runs: list[Record]) -> Figures:
    jobs = [run["fio"]["jobs"][0] for run in runs]
    return Figures(
        megabytes_per_second=[
            (job["read"]["bw_bytes"] + job["write"]["bw_bytes"]) / 1e6 for job in jobs
        ],
        read_ns=median(job["read"]["lat_ns"]["mean"] for job in jobs),
        write_ns=median(job["write"]["lat_ns"]["mean"] for job in jobs),
        counters=sum((Counter(run["counters"]) for run in runs), Counter()),
    )


def figures(result: Result) -> dict[str, Figures]:
    """By variant, from the runs that were not traced."""
    runs: dict[str, list[Record]] = {}
    for run in result["runs"]:
        if run["latency"] is None:
            runs.setdefault(run["variant"], []).append(run)
    return {variant: _figures(its_runs) for variant, its_runs in runs.items()}


def _describe_routes(counters: Counter[str]) -> str:
    text = (
        f"force-inline: {counters['inline']} requests inline, {counters['softirq']} in a softirq, "
        f"{counters['workqueue']} queued. xtsproxy: {counters['aesni']} sectors by AES-NI, "
        f"{counters['generic']} by generic code."
    )
    if not counters["inline"] or not counters["aesni"]:
        text += " So this run did not measure inline AES-NI."
    return text


def render(result: Result) -> list[RenderableType]:
    settings = result["settings"]
    rows = figures(result)

    def against_default(variant: str) -> str:
        if "default" not in rows:
            return "-"
        return f"{rows[variant].throughput / rows['default'].throughput:.2f}x"

    parts: list[RenderableType] = [
        f"dm-crypt on a RAM disk: {settings['block_bytes']}-byte reads and writes, LUKS2, "
        f"{settings['cipher']}, {settings['sector_bytes']}-byte sectors",
        tables.describe_machine(result),
        tables.table(
            ("Variant", "MB/s", "Range", "Against\ndefault", "Mean\nread", "Mean\nwrite"),
            [
                (
                    variant,
                    f"{row.throughput:.1f}",
                    f"{min(row.megabytes_per_second):.1f} to {max(row.megabytes_per_second):.1f}",
                    against_default(variant),
                    tables.duration(row.read_ns),
                    tables.duration(row.write_ns),
                )
                for variant, row in rows.items()
            ],
        ),
        f"Medians of {settings['rounds']} runs of {settings['seconds']} s, taken in turn. "
        "no-workqueue is upstream's two flags, and needs no patch.",
    ]
    if "force-inline" in rows:
        parts.append(_describe_routes(rows["force-inline"].counters))
    if traced := {run["variant"]: run["latency"] for run in result["runs"] if run["latency"]}:
        parts += ["", "Requests by time in dm-crypt, in separate runs", tables.histograms(traced)]
    if {"default", "no-workqueue", "force-inline"} <= rows.keys():
        parts.append(
            f"Before and after, on the {tables.clock(result)}: force_inline with xtsproxy has "
            f"{against_default('force-inline')} the default's throughput; upstream's flags have "
            f"{against_default('no-workqueue')}."
        )
    return parts

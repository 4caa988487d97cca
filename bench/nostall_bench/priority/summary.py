# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plot of a priority result."""

from collections.abc import Iterator

from nostall_bench.harness import Plot
from nostall_bench.priority.settings import PrioritySettings, Run
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.run import rounds
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

URGENT = Metric("urgent response", "s", more_is_better=False)
AHEAD = Metric("bulk data ahead of it", "KiB", more_is_better=False)
GOODPUT = Metric("bulk goodput", "Mb/s", more_is_better=True)
WORDS = Words(
    "A web server cannot move an urgent response ahead of data that it has already handed to the "
    "kernel. This times one behind bulk downloads, over a slow virtual link.",
    {
        "default": Term("the default"),
        "http2-priority": Term(
            "the profile", "The sysctls of http2-priority: BBR, fq and a low tcp_notsent_lowat."
        ),
    },
    figures={GOODPUT.name: Term("bulk throughput")},
)


def series(result: Result[Run]) -> list[Series]:
    link = PrioritySettings.of(result)
    row = f"{link.rate_mbit} Mb/s, {link.rtt_ms:g} ms, queue {link.queue_ms} ms"
    return rounds.series_of(
        result,
        row,
        {
            URGENT: lambda run: run["urgent_seconds"],
            AHEAD: lambda run: run["bulk_bytes_ahead"] / 1024,
            GOODPUT: lambda run: run["bulk_bytes"] * 8 / run["seconds"] / 1e6,
        },
    )


def cases(result: Result[Run]) -> dict[str, str]:
    link = PrioritySettings.of(result)
    words = f"{link.rate_mbit} Mb/s link, {link.rtt_ms:g} ms round trip, {link.queue_ms} ms queue"
    return {each.row: words for each in series(result)}


def verdict(result: Result[Run]) -> list[str]:
    found = tables.medians(series(result))
    before, after = (found.get((variant, URGENT)) for variant in PrioritySettings.variants)
    if not before or not after:
        return []
    return [
        f"On the {tables.clock(result)}, an urgent response behind bulk ones takes {after:.2f} s "
        f"with the http2-priority profile, which needs no patch, and {before:.2f} s without."
    ]


def draw(result: Result[Run]) -> Iterator[Plot]:
    runs = rounds.by_variant(result)
    times = {name: [run["urgent_seconds"] for run in each] for name, each in runs.items()}
    yield plots.each_run(
        "The wait for the urgent response.",
        "Seconds",
        WORDS.keyed(times),
        WORDS.keyed({"default": plots.RED}),
    )

# SPDX-License-Identifier: GPL-2.0-only
"""The figures of a sendbuf result."""

import statistics

from nostall_bench.net import transfer
from nostall_bench.records import Result
from nostall_bench.report import tables
from nostall_bench.run import rounds
from nostall_bench.sendbuf.runs import Run, Sample
from nostall_bench.sendbuf.settings import KEY, SendbufSettings
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

MEMORY = Metric("sender's memory", "MiB", more_is_better=False)
GOODPUT = Metric("goodput", "Mb/s", more_is_better=True)
WORDS = Words(
    "A program fills its send buffer with data that TCP cannot send yet. This measures the memory "
    "of one bulk flow over a long virtual link.",
    {
        "unlimited": Term("no cap", "Unsent data may fill the buffer, as by default."),
        "notsent-lowat": Term("a cap", f"{KEY} caps the unsent data."),
    },
    figures={GOODPUT.name: Term("throughput")},
)


def _steady(run: Run) -> list[Sample]:
    return run["samples"][len(run["samples"]) // 2 :]


def series(result: Result[Run]) -> list[Series]:
    def memory(run: Run) -> float:
        return statistics.median(each["memory_bytes"] for each in _steady(run)) / 2**20

    def goodput(run: Run) -> float:
        return transfer.rate_mbit(_steady(run)) or 0

    row = f"{SendbufSettings.of(result).rtt_ms:g} ms"
    return rounds.series_of(result, row, {MEMORY: memory, GOODPUT: goodput})


def cases(result: Result[Run]) -> dict[str, str]:
    return {each.row: f"{each.row} round trip" for each in series(result)}


def verdict(result: Result[Run]) -> list[str]:
    found = tables.medians(series(result))
    if not all((variant, MEMORY) in found for variant in SendbufSettings.variants):
        return []
    before, after = (
        f"{found[variant, MEMORY]:.1f} MiB at {found[variant, GOODPUT]:.0f} Mb/s"
        for variant in SendbufSettings.variants
    )
    return [
        f"On the {tables.clock(result)}, the sender holds {after} with {KEY}, which needs no "
        f"patch, and {before} without."
    ]

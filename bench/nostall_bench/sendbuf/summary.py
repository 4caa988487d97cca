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

MEMORY = Metric("sender's memory", "MiB", more_is_better=False)
GOODPUT = Metric("goodput", "Mb/s", more_is_better=True)


def _steady(run: Run) -> list[Sample]:
    return run["samples"][len(run["samples"]) // 2 :]


def series(result: Result[Run]) -> list[Series]:
    def memory(run: Run) -> float:
        return statistics.median(each["memory_bytes"] for each in _steady(run)) / 2**20

    def goodput(run: Run) -> float:
        return transfer.rate_mbit(_steady(run)) or 0

    row = f"{SendbufSettings.of(result).rtt_ms:g} ms"
    return rounds.series_of(result, row, {MEMORY: memory, GOODPUT: goodput})


def verdict(result: Result[Run]) -> list[str]:
    found = tables.medians(series(result))
    if not all((variant, MEMORY) in found for variant in SendbufSettings.variants):
        return []
    before, after = (
        f"{found[variant, MEMORY]:.1f} MiB at {found[variant, GOODPUT]:.0f} Mb/s"
        for variant in SendbufSettings.variants
    )
    return [
        f"On the {tables.clock(result)}, the sender holds {after} with {KEY}, and {before} "
        "without. That needs no patch."
    ]

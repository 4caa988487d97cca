# SPDX-License-Identifier: GPL-2.0-only
"""The priority harness, put together."""

from nostall_bench.harness import Harness, Summary
from nostall_bench.options import command_of
from nostall_bench.priority import plots, runs, scenario, summary
from nostall_bench.priority.settings import PrioritySettings

PRIORITY = Harness(
    PrioritySettings,
    runs.Run,
    scenario.run,
    Summary(
        "HTTP/2 priority",
        summary.verdict,
        summary.series,
        pairs=[("default", "http2-priority")],
        plots=plots.draw,
        words=summary.WORDS,
        cases=summary.cases,
    ),
    command_of(PrioritySettings, "An urgent HTTP/2 response behind bulk ones, from nginx."),
)
HARNESSES = (PRIORITY,)

# SPDX-License-Identifier: GPL-2.0-only
"""The priority harness, put together."""

from nostall_bench.harness import Harness, Summary
from nostall_bench.options import command_of
from nostall_bench.priority import scenario, summary
from nostall_bench.priority.settings import PrioritySettings, Run

PRIORITY = Harness(
    PrioritySettings,
    Run,
    scenario.run,
    Summary(
        "HTTP/2 priority",
        summary.verdict,
        summary.series,
        pairs=[("default", "http2-priority")],
        plots=summary.draw,
        words=summary.WORDS,
        cases=summary.cases,
    ),
    command_of(PrioritySettings, "An urgent HTTP/2 response behind bulk ones, from nginx."),
)
HARNESSES = (PRIORITY,)

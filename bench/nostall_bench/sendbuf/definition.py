# SPDX-License-Identifier: GPL-2.0-only
"""The sendbuf harness, put together."""

from nostall_bench.harness import Harness, Summary
from nostall_bench.options import command_of
from nostall_bench.sendbuf import scenario, summary
from nostall_bench.sendbuf.settings import Run, SendbufSettings

SENDBUF = Harness(
    SendbufSettings,
    Run,
    scenario.run,
    Summary(
        "The sender's memory",
        summary.verdict,
        summary.series,
        pairs=[("unlimited", "notsent-lowat")],
        plots=summary.draw,
        words=summary.WORDS,
        cases=summary.cases,
    ),
    command_of(SendbufSettings, "A sender's memory, with and without tcp_notsent_lowat."),
)
HARNESSES = (SENDBUF,)

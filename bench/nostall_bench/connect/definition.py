# SPDX-License-Identifier: GPL-2.0-only
"""The connect harness, put together."""

from nostall_bench.connect import runs, scenario, summary
from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.harness import Harness, Summary
from nostall_bench.options import command_of

CONNECT = Harness(
    ConnectSettings,
    runs.Run,
    scenario.run,
    Summary(
        "connect() as the ports fill",
        summary.verdict,
        summary.series,
        pairs=[("default", "wider-range"), ("default", "socket-option")],
        tables=summary.render,
        plots=summary.draw,
        words=summary.WORDS,
    ),
    command_of(ConnectSettings, "connect() as the ports to one destination fill."),
    check=runs.check,
)
HARNESSES = (CONNECT,)

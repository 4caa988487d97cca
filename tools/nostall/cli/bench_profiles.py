# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench sendbuf, priority and connect"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from nostall.cli import options
from nostall.cli.bench_common import harness_options, run_harness
from nostall_bench.connect.scenario import ConnectSettings
from nostall_bench.priority.scenario import PrioritySettings
from nostall_bench.sendbuf.scenario import SendbufSettings

Kind = type[SendbufSettings] | type[PrioritySettings] | type[ConnectSettings]
OPTIONS: dict[str, tuple[click.ParamType, str]] = {
    "rounds": (click.IntRange(1, 100), "Runs of each variant. An interval takes 6."),
    "rtt_ms": (options.FiniteRange(1, 2000), "Round-trip time."),
    "seconds": (click.IntRange(2, 600), "Of each run. Its second half counts."),
    "buffer_mib": (click.IntRange(1, 512), "The receiver's buffer, which sets the rate."),
    "rate_mbit": (click.IntRange(1, 100), "Link rate in Mb/s."),
    "queue_ms": (click.IntRange(1, 10_000), "How much the link's queue holds."),
    "lead_seconds": (click.IntRange(1, 60), "How long the bulk responses run first."),
    "ports": (click.IntRange(200, 30_000), "In the range. The kernel's own has 28232."),
}


def _command(kind: Kind, summary: str) -> click.Command:
    def run(**given: Any) -> None:
        run_harness(kind(**{field.name: given.pop(field.name) for field in fields(kind)}), **given)

    command: Callable[..., None] = harness_options(run)
    for field in reversed(fields(kind)):
        values, text = OPTIONS[field.name]
        flag = f"--{field.name.replace('_', '-')}"
        option = click.option(
            flag, type=values, default=field.default, show_default=True, help=text
        )
        command = option(command)
    return click.command(kind.harness, help=summary)(command)


sendbuf = _command(SendbufSettings, "A sender's memory, with and without tcp_notsent_lowat.")
priority = _command(PrioritySettings, "An urgent HTTP/2 response behind bulk ones, from nginx.")
connect = _command(ConnectSettings, "connect() as the ports to one destination fill.")

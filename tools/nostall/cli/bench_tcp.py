# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench tcp"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from nostall.cli import options
from nostall.cli.bench_common import SECONDS, harness_options, run_harness
from nostall_bench.tcp.settings import CASES, TcpSettings


def tcp_option(flag: str, kind: click.ParamType, text: str) -> Callable[..., Callable[..., None]]:
    default = getattr(TcpSettings, flag.removeprefix("--").replace("-", "_"))
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


@click.command()
@click.option(
    "--case",
    "cases",
    type=click.Choice(list(CASES)),
    multiple=True,
    help="Repeat to choose several.",
)
@tcp_option("--rtt-ms", options.FiniteRange(0, 2000), "Round-trip time.")
@tcp_option("--rate-mbit", click.IntRange(1, 100_000), "Link rate in Mb/s.")
@tcp_option("--fast-seconds", SECONDS, "How long the reader reads flat out.")
@tcp_option("--slow-seconds", SECONDS, "How long it then reads slowly.")
@tcp_option("--slow-percent", options.FiniteRange(0, 100), "Slow rate, of its best second.")
@tcp_option("--cycles", click.IntRange(1, 100), "How many fast and slow phases.")
@click.option("--last-slow/--no-last-slow", default=True, help="End with a slow phase, or a fast.")
@tcp_option("--limit", click.IntRange(1, 2**31 - 1), "Bytes, instead of the profile's limit.")
@harness_options
def tcp(cases: tuple[str, ...], **rest: Any) -> None:
    """An oscillating reader behind a long, fast path, with iperf3 as the control."""
    chosen = {
        field.name: rest.pop(field.name) for field in fields(TcpSettings) if field.name in rest
    }
    run_harness(TcpSettings(cases=tuple(dict.fromkeys(cases or CASES)), **chosen), **rest)

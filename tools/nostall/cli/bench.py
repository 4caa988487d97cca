# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench"""

import os
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from nostall.cli import options
from nostall.errors import NostallError
from nostall.vm.initramfs import inside_lab
from nostall.vm.machine import CLOCKS
from nostall_bench import harnesses, in_lab, report, result
from nostall_bench.crypt.settings import VARIANTS, CryptSettings
from nostall_bench.tcp.settings import CASES, TcpSettings

SECONDS = click.IntRange(1, 600)


@click.group()
def bench() -> None:
    """Measure the stalls, with and without the patches."""


def harness_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--yes", is_flag=True, help="Without --vm: change this machine without asking."
        ),
        click.option(
            "--out",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Where to save the raw result.  [default: a new file in results/]",
        ),
        options.flavour,
        options.series,
        click.option(
            "--clock",
            type=click.Choice(CLOCKS),
            help="With --vm.  [default: instructions for tcp, wall for crypt]",
        ),
        click.option("--vm", is_flag=True, help="Run in the lab's guest, not on this machine."),
    ):
        command = option(command)
    return command


def run_harness(
    settings: harnesses.Settings,
    *,
    vm: bool,
    clock: str | None,
    series: str,
    flavour: str,
    out: Path | None,
    yes: bool,
) -> None:
    if not vm:
        _check_may_run_here(settings, clock, yes)
    out = result.prepare_path(out or result.default_path(settings.harness))
    if vm:
        measured = in_lab.measure(settings, series, flavour, clock or settings.lab_clock)
    else:
        measured = harnesses.measure(settings)
    result.save(measured, out)
    report.show(out)


def _check_may_run_here(settings: harnesses.Settings, clock: str | None, yes: bool) -> None:
    if clock:
        raise NostallError("--clock chooses the guest's clock: add --vm")
    if os.geteuid() != 0:
        raise NostallError("running on this machine needs root: add --vm to use the lab's guest")
    if not (yes or inside_lab()):
        click.echo(f"Until it ends, this {settings.footprint}. It is meant for test VMs.", err=True)
        if not (sys.stdin.isatty() and click.confirm("Run it on this machine?", err=True)):
            raise NostallError("nothing was run: add --vm for the lab's guest, or --yes")


def tcp_option(flag: str, kind: click.ParamType, text: str) -> Callable[..., Callable[..., None]]:
    default = getattr(TcpSettings, flag.removeprefix("--").replace("-", "_"))
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


@bench.command()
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


@bench.command()
@click.option(
    "--variant", "variants", type=click.Choice(VARIANTS), multiple=True, help="Repeat for several."
)
@click.option(
    "--seconds", type=SECONDS, default=CryptSettings.seconds, show_default=True, help="Of each run."
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    default=CryptSettings.rounds,
    show_default=True,
    help="Runs of each variant; the variants take turns.",
)
@harness_options
def crypt(variants: tuple[str, ...], seconds: int, rounds: int, **where: Any) -> None:
    """fio with 4 KiB requests, on LUKS2 volumes on RAM disks."""
    run_harness(CryptSettings(tuple(dict.fromkeys(variants or VARIANTS)), seconds, rounds), **where)

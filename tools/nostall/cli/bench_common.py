# SPDX-License-Identifier: GPL-2.0-only
"""What all `nostall bench` commands share."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import click

from nostall.cli import options
from nostall.errors import NostallError
from nostall.vm.initramfs import inside_lab
from nostall.vm.machine import CLOCKS
from nostall_bench import harnesses, in_lab, report, result

SECONDS = click.IntRange(1, 600)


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

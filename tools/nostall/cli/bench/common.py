# SPDX-License-Identifier: GPL-2.0-only
"""What all `nostall bench` commands share."""

import contextlib
import copy
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from nostall import paths
from nostall.cli import pathtypes
from nostall.cli.lab import options
from nostall.errors import NostallError
from nostall.kernel.folders import DEFAULT_SERIES
from nostall.lab.build import current_kernel
from nostall.lab.user_mode import build as user_mode_build
from nostall.lab.vm.initramfs import inside_lab
from nostall.lab.vm.machine import CLOCKS
from nostall.progress import say
from nostall.text import printable
from nostall_bench import harness, result
from nostall_bench.harness import Harness, Settings
from nostall_bench.records import AnyResult
from nostall_bench.report import terminal, views
from nostall_bench.run import in_lab, measuring
from nostall_bench.run.countdown import Countdown
from nostall_bench.run.journal import Journal

VM = click.option("--vm", is_flag=True, help="Run in the lab's guest, not on this machine.")
OUT = click.option(
    "--out",
    type=pathtypes.OUTPUT,
    help="Where to save the raw result.  [default: a new file in results/]",
)
LABEL = click.option("--label", default="", help="Your name for this run.")
YES = click.option("--yes", is_flag=True, help="Without --vm: change this machine without asking.")


def command_for(chosen: Harness[Any, Any]) -> click.Command:
    """The harness's own options, then those that say where it runs and where its result goes."""
    own = chosen.command
    assert own

    def run(vm: bool = False, **given: Any) -> None:
        assert own.callback
        settings = own.callback(
            **{str(each.name): given.pop(str(each.name)) for each in own.params}
        )
        run_harness(settings, vm=vm, **given)

    command = copy.copy(own)
    command.callback, command.params = run, list(own.params)
    added = [OUT, LABEL]
    if chosen.changes_machine:
        text = f"With --vm.  [default: {chosen.settings.lab_clock}]"
        clock = click.option("--clock", type=click.Choice(CLOCKS), help=text)
        added = [VM, clock, options.series, options.flavour, *added, YES]
    for option in added:
        option(command)
    return command


def measure(
    settings: Settings,
    *,
    series: str = DEFAULT_SERIES,
    flavour: str = "lab",
    vm: bool = True,
    clock: str | None = None,
    out: Path | None = None,
    label: str = "",
    yes: bool = False,
) -> Journal:
    chosen = harness.of(settings)
    if user_mode := settings.in_user_mode_linux:
        if vm or clock or (series, flavour) != (user_mode_build.SERIES, "lab"):
            raise NostallError(
                f"--real-cpu builds a guest of its own, from Linux {user_mode_build.SERIES}: "
                "leave out --vm, --clock, --series and --flavour"
            )
    elif chosen.changes_machine and not vm:
        _check_may_run_here(settings, clock, yes)
    journal = Journal(out or result.default_path(settings.harness), settings, label)
    if journal.can_be_continued:
        option = printable(f"--out {shlex.quote(str(journal.path))}")
        say(f"Saving each run as it finishes. To continue later, add {option}")
    # A build is not part of the time left.
    if user_mode:
        user_mode_build.current_program()
    elif vm:
        current_kernel(series, flavour)
    countdown = Countdown(journal.remaining)

    def keep(part: AnyResult) -> None:
        journal.add(part)
        countdown.add(part)

    with contextlib.closing(journal):
        if user_mode:
            in_lab.measure_in_user_mode(journal.remaining, keep)
        elif vm:
            in_lab.measure(journal.remaining, series, flavour, clock or settings.lab_clock, keep)
        else:
            with contextlib.closing(measuring.measure_in_parts(journal.remaining)) as parts:
                for part in parts:
                    keep(part)
    return journal


def run_harness(settings: Settings, **where: Any) -> None:
    journal = measure(settings, **where)
    with contextlib.redirect_stdout(sys.stderr if _is_stdout(journal.path) else sys.stdout):
        terminal.show(views.of(journal.as_saved(), journal.path))


def _is_stdout(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path == paths.STANDARD or os.path.samestat(path.stat(), os.fstat(1))
    return False


def _check_may_run_here(settings: Settings, clock: str | None, yes: bool) -> None:
    if clock:
        raise NostallError("--clock chooses the guest's clock: add --vm")
    if os.geteuid() != 0:
        raise NostallError("running on this machine needs root: add --vm to use the lab's guest")
    if not (yes or inside_lab()):
        click.echo(f"Until it ends, this {settings.footprint}. It is meant for test VMs.", err=True)
        if not (sys.stdin.isatty() and click.confirm("Run it on this machine?", err=True)):
            raise NostallError("nothing was run: add --vm for the lab's guest, or --yes")

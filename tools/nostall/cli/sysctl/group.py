# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl"""

from __future__ import annotations

import sys

import click

from nostall.cli.output import in_json, json_option, show
from nostall.cli.sysctl.change import apply, fix, undo
from nostall.cli.sysctl.common import refuse_shared_input
from nostall.cli.sysctl.fleet import export, summary
from nostall.cli.sysctl.options import PROFILES, all_option, target_options
from nostall.cli.sysctl.size import size
from nostall.cli.sysctl.waive import waive
from nostall.sysctl.audit import auditing, display
from nostall.sysctl.host.facts import Target


def finish(report: auditing.Report, as_json: bool, everything: bool) -> None:
    lines = display.report_lines(report, everything=everything)
    show(in_json(report.as_json()) if as_json else lines)
    sys.exit(int(report.failed))


@click.group()
def sysctl() -> None:
    """See what a host will really run with, size it, change it, and take it back."""


for _command in (apply, export, fix, size, summary, undo, waive):
    sysctl.add_command(_command)


@sysctl.command(epilog=PROFILES)
@click.argument("files", nargs=-1, required=True, metavar="PROFILE|FILE...")
@target_options(without=["image"])
@all_option
@json_option
def check(files: tuple[str, ...], target: Target, everything: bool, as_json: bool) -> None:
    """Lint files, as if they alone were in /etc/sysctl.d. Changes nothing.

    With both --kernel and --ram, nothing is taken from this machine.
    """
    refuse_shared_input(files, target.waivers)
    finish(auditing.check(files, target.for_files()), as_json, everything)


@sysctl.command()
@target_options()
@all_option
@json_option
def audit(target: Target, everything: bool, as_json: bool) -> None:
    """Show what the host's files will really set, and what is wrong. Changes nothing."""
    finish(auditing.audit(target), as_json, everything)

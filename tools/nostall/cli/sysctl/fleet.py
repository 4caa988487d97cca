# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl export and summary"""

from __future__ import annotations

import sys

import click

from nostall.cli.output import in_json, json_option, show
from nostall.cli.sysctl.common import showing_refusals
from nostall.cli.sysctl.options import PROFILES, parsed_by, release
from nostall.sysctl import keys
from nostall.sysctl.files.arguments import read_files


@click.command(epilog=PROFILES)
@click.argument("tool", type=click.Choice(["tuned", "ansible", "kubernetes", "docker"]))
@click.argument("files", nargs=-1, required=True, metavar="PROFILE|FILE...")
@click.option(
    "--kernel",
    metavar="VERSION",
    callback=parsed_by(release),
    help=f"The kernel of the hosts in question.  [default: {keys.show_version(keys.ASSUMED)}]",
)
def export(tool: str, files: tuple[str, ...], kernel: str | None) -> None:
    """Print the same settings for another tool."""
    from nostall.sysctl import export as exporting

    with showing_refusals():
        text, remarks = exporting.export(tool, read_files(files), kernel)
    click.echo(text.encode(), nl=False)
    # On a terminal the comments say it already.
    if not sys.stdout.isatty():
        show(remarks, err=True)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--all", "everything", is_flag=True, help="Show notes, and every key and host.")
@json_option
def summary(files: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Sum up many hosts' `audit --json`: findings by kind, and the hosts that differ.

    A FILE can hold several audits in a row, or be a folder of *.json files, a pipe, or -.
    """
    from nostall.sysctl.fleet import audits, display
    from nostall.sysctl.fleet.summary import summarise

    summed = summarise(*audits.read(files))
    show(in_json(summed.as_json()) if as_json else display.lines(summed, everything=everything))
    sys.exit(int(summed.failed))

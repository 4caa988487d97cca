# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl"""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from nostall.cli.sysctl_options import (
    PROFILES,
    all_option,
    json_option,
    kernel_option,
    ram_option,
    release,
    root_option,
    waivers_option,
)
from nostall.cli.sysctl_options import parsed_by as parsed_by  # a released name
from nostall.cli.sysctl_size import size
from nostall.cli.sysctl_waive import waive
from nostall.progress import say as say  # a released name
from nostall.sysctl import audit as auditing
from nostall.sysctl import change, display, history, keys, transaction
from nostall.sysctl.findings import RefusedError
from nostall.sysctl.given import read_files
from nostall.sysctl.history import require_root as require_root  # a released name
from nostall.sysctl.host import Target
from nostall.sysctl.root import Root
from nostall.sysctl.sources import File


def show(lines: Iterable[str], *, err: bool = False) -> None:
    if text := "\n".join(lines):
        click.echo(text, err=err)


def finish(report: auditing.Report, as_json: bool, everything: bool) -> None:
    if as_json:
        click.echo(json.dumps(report.as_json(), indent=2))
    else:
        show(display.report_lines(report, everything=everything))
    sys.exit(int(report.failed))


@contextlib.contextmanager
def showing_refusals() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        show(display.finding_lines(error.findings), err=True)
        raise


def _refuse_shared_input(files: Iterable[str], waivers: File | None) -> None:
    """The second to read it would get nothing, and an empty file passes."""
    standard = {"-", "/dev/stdin"}
    if waivers and waivers.path in standard and standard.intersection(files):
        raise click.UsageError("Standard input can be read only once: give --waivers a file.")


@click.group()
def sysctl() -> None:
    """See what a host will really run with, size it, change it, and take it back."""


sysctl.add_command(size)
sysctl.add_command(waive)


@sysctl.command(epilog=PROFILES)
@click.argument("files", nargs=-1, required=True, metavar="PROFILE|FILE...")
@kernel_option
@ram_option
@waivers_option
@all_option
@json_option
def check(
    files: tuple[str, ...],
    kernel: str | None,
    ram: int | None,
    waivers: File | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Lint files, as if they alone were in /etc/sysctl.d. Changes nothing.

    With both --kernel and --ram, nothing is taken from this machine.
    """
    _refuse_shared_input(files, waivers)
    finish(auditing.check(files, Target.for_files(kernel, ram, waivers)), as_json, everything)


@sysctl.command()
@root_option
@kernel_option
@ram_option
@waivers_option
@all_option
@json_option
def audit(
    image: Root | None,
    kernel: str | None,
    ram: int | None,
    waivers: File | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Show what the host's files will really set, and what is wrong. Changes nothing."""
    finish(auditing.audit(Target(image, kernel, ram, waivers)), as_json, everything)


@sysctl.command(epilog=PROFILES)
@click.argument("profile", metavar="PROFILE|FILE")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Go on despite warnings, such as a missing patch.")
@root_option
@waivers_option
def apply(
    profile: str, dry_run: bool, force: bool, image: Root | None, waivers: File | None
) -> None:
    """Install a file in /etc/sysctl.d and set its values, all or nothing."""
    _refuse_shared_input([profile], waivers)
    target = Target(image, waivers=waivers)
    files = read_files([profile])
    with showing_refusals(), contextlib.ExitStack() as stack:
        wanted = change.prepare(files, target, force=force)
        if not dry_run:
            store = stack.enter_context(history.sole_writer(target, show))
            # Another apply may have run before we had the lock.
            wanted = change.prepare(files, target, force=force)
        show(change.describe(wanted))
        show(display.finding_lines(wanted.findings))
        if wanted.is_empty:
            click.echo("Nothing to change.")
        elif dry_run:
            click.echo("Dry run: nothing was changed.")
        else:
            transaction.commit(wanted, target, store)
            click.echo(
                f"Applied. `nostall sysctl undo{' --root DIR' * bool(image)}` takes it back."
            )


@sysctl.command()
@click.option("--force", is_flag=True, help="Go on even if a file was edited since.")
@root_option
def undo(force: bool, image: Root | None) -> None:
    """Take back the last apply: its files and its values. Repeat it to go further back."""
    show(history.undo(Target(image), force=force) or ["Nothing to undo."])


def take_back(saved: Path, target: Target, *, force: bool) -> None:
    show(history.take_back(saved, target, force=force))


@sysctl.command(epilog=PROFILES)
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

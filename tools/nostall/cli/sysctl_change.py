# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl apply, undo and export"""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

import click

from nostall.cli.sysctl_common import refuse_shared_input, show, showing_refusals
from nostall.cli.sysctl_options import PROFILES, parsed_by, release, root_option, waivers_option
from nostall.sysctl import change, display, history, keys, transaction
from nostall.sysctl.given import read_files
from nostall.sysctl.host import Target
from nostall.sysctl.root import Root
from nostall.sysctl.sources import File


@click.command(epilog=PROFILES)
@click.argument("profile", metavar="PROFILE|FILE")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Go on despite warnings, such as a missing patch.")
@root_option
@waivers_option
def apply(
    profile: str, dry_run: bool, force: bool, image: Root | None, waivers: File | None
) -> None:
    """Install a file in /etc/sysctl.d and set its values, all or nothing."""
    refuse_shared_input([profile], waivers)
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


@click.command()
@click.option("--force", is_flag=True, help="Go on even if a file was edited since.")
@root_option
def undo(force: bool, image: Root | None) -> None:
    """Take back the last apply: its files and its values. Repeat it to go further back."""
    show(history.undo(Target(image), force=force) or ["Nothing to undo."])


def take_back(saved: Path, target: Target, *, force: bool) -> None:
    show(history.take_back(saved, target, force=force))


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

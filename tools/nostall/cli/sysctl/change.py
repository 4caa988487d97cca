# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl apply, fix and undo"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nostall import paths
from nostall.cli.output import show
from nostall.cli.sysctl.common import refuse_shared_input, showing_refusals
from nostall.cli.sysctl.options import PROFILES, root_option, target_options
from nostall.sysctl.audit import display
from nostall.sysctl.change import applying, changeset, history
from nostall.sysctl.change.procedure import Proposal, carry_out
from nostall.sysctl.files.arguments import read_files_and_settings
from nostall.sysctl.files.root import MAX_FILE_BYTES, Root
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.text import quoted

if TYPE_CHECKING:
    from nostall.sysctl.change.fixing.offers import Consent


@click.command(epilog=PROFILES)
@click.argument("words", nargs=-1, required=True, metavar="PROFILE|FILE|KEY=VALUE...")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Go on despite warnings, such as a missing patch.")
@target_options(without=["kernel", "ram"])
def apply(words: tuple[str, ...], dry_run: bool, force: bool, target: Target) -> None:
    """Set values now and for each boot, all or nothing.

    A file is installed in /etc/sysctl.d under its name. Each KEY=VALUE, and what comes through a
    pipe, is merged into zz-nostall.conf there.
    """
    refuse_shared_input(words, target.waivers)
    if target.patched is not None and not target.image:
        raise click.UsageError("--patched and --unpatched are for an image: add --root.")
    files = read_files_and_settings(words)

    def propose() -> Proposal:
        wanted = applying.prepare(files, target, force=force)
        lines = [*changeset.describe(wanted), *display.finding_lines(wanted.findings)]
        return Proposal(None if wanted.is_empty else wanted, lines)

    with showing_refusals():
        carry_out("apply", target, propose, show, dry_run=dry_run)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option(
    "--accept",
    "accepted",
    multiple=True,
    metavar="KEY",
    help="Make the repair that changes this key's value. Can be repeated.",
)
@click.option("--accept-all", is_flag=True, help="Make every repair that changes a value.")
@click.option("--guess", is_flag=True, help="Also correct misspelt keys, to the likeliest.")
@click.option("--now", is_flag=True, help="Also set the values that change, in the running kernel.")
@target_options()
def fix(
    files: tuple[str, ...],
    dry_run: bool,
    accepted: tuple[str, ...],
    accept_all: bool,
    guess: bool,
    now: bool,
    target: Target,
) -> None:
    """Repair the host's files, or those named, and keep each value as it is.

    A repair that would change a value is listed, or at a terminal asked about.

    A FILE can also be a folder of *.conf files. Given a pipe or -, it prints the repaired text.
    Exits with 1 if an error or a warning is left.
    """
    from nostall.sysctl.change.fixing import display as shown
    from nostall.sysctl.change.fixing import plan as planning

    refuse_shared_input(files, target.waivers)
    if now and not target.is_running:
        raise click.UsageError("--now is for the running kernel: leave out --root and --kernel.")
    stream = _only_stream(files)
    consent = _consent(accepted, accept_all, may_ask=not (dry_run or stream))
    if stream:
        content = paths.read(stream, MAX_FILE_BYTES)
        plan, mended = planning.for_stream(str(stream), content, target, consent, guess=guess)
        show(shown.lines(plan, guessed=guess), err=not dry_run)
        paths.write(paths.STANDARD, b"" if dry_run else mended)
        sys.exit(int(bool(plan.left)))

    def propose() -> Proposal:
        plan = planning.prepare(files, target, consent, guess=guess, now=now)
        return Proposal(
            plan.change if plan.change.files else None,
            list(shown.lines(plan, guessed=guess)),
            needs_lock=not dry_run and bool(plan.change.files or history.is_interrupted(target)),
            needs_root=bool(plan.of_host and plan.of_host.after.draft != plan.of_host.before.draft),
            leaves_findings=bool(plan.left),
        )

    sys.exit(int(carry_out("fix", target, propose, show, dry_run=dry_run).leaves_findings))


def _consent(accepted: Sequence[str], accept_all: bool, *, may_ask: bool) -> Consent:
    from nostall.sysctl.change.fixing import offers
    from nostall.sysctl.change.fixing.display import offer_lines

    def ask(offer: offers.Offer) -> bool:
        show(offer_lines(offer))
        return click.confirm("Make this repair?")

    for name in accepted:
        if "=" in name or "/" not in names.to_path(name):
            raise click.UsageError(
                f"--accept takes a key, such as vm.swappiness, not {quoted(name)}."
            )
    if accept_all:
        return lambda _: True
    if may_ask and not accepted and os.isatty(0) and sys.stdout.isatty():
        return offers.remembered(ask)
    return offers.to_keys(accepted)


def _only_stream(files: Sequence[str]) -> Path | None:
    streams = [p for p in map(paths.given, files) if paths.is_nameless(p) or p.is_fifo()]
    if streams and len(files) > 1:
        raise click.UsageError("A pipe's repaired text is printed: give it alone.")
    return streams[0] if streams else None


@click.command()
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Go on even if a file was edited since.")
@root_option
def undo(dry_run: bool, force: bool, image: Root | None) -> None:
    """Take back the last apply or fix: its files and values. Repeat it to go further back."""
    show(history.undo(Target(image), force=force, dry_run=dry_run) or ["Nothing to undo."])

# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from nostall import units
from nostall.cli import pathtypes
from nostall.errors import NostallError
from nostall.progress import say
from nostall.ram import total_ram
from nostall.sysctl import audit as auditing
from nostall.sysctl import change, display, history, host, keys, live, profiles, transaction
from nostall.sysctl.findings import RefusedError
from nostall.sysctl.given import read_files
from nostall.sysctl.history import require_root as require_root  # a released name
from nostall.sysctl.host import Target
from nostall.sysctl.root import Root

PROFILES = (
    f"A PROFILE is one of: {', '.join(profiles.FILE_NAMES)}. "
    "A FILE can also be a folder of *.conf files, a pipe, or - for standard input."
)


def parsed_by(parse: Callable[[str], object]) -> Callable[[Any, Any, str | None], object]:
    def callback(_context: Any, _parameter: Any, text: str | None) -> object:
        try:
            return None if text is None else parse(text)
        except NostallError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _release(text: str) -> str:
    keys.parse_version(text)
    return text.strip().removeprefix("v")


root_option = click.option(
    "--root",
    "image",
    type=pathtypes.FOLDER,
    callback=lambda _context, _parameter, folder: folder and Root(folder),
    help="An image or a copy of a host. The running kernel is neither read nor written.",
)
kernel_option = click.option(
    "--kernel",
    metavar="VERSION",
    callback=parsed_by(_release),
    help="The kernel in question, such as 6.12, instead of the host's own.",
)
ram_option = click.option(
    "--ram",
    metavar="SIZE",
    callback=parsed_by(units.size_in_bytes),
    help="The host's memory, such as 64GiB, instead of this machine's.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
all_option = click.option("--all", "everything", is_flag=True, help="Show every key and finding.")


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


@click.group()
def sysctl() -> None:
    """See what a host will really run with, size it, change it, and take it back."""


@sysctl.command(epilog=PROFILES)
@click.argument("files", nargs=-1, required=True, metavar="PROFILE|FILE...")
@kernel_option
@ram_option
@all_option
@json_option
def check(
    files: tuple[str, ...], kernel: str | None, ram: int | None, everything: bool, as_json: bool
) -> None:
    """Lint files, as if they alone were in /etc/sysctl.d. Changes nothing."""
    finish(auditing.check(files, Target(None, kernel, ram)), as_json, everything)


@sysctl.command()
@root_option
@kernel_option
@ram_option
@all_option
@json_option
def audit(
    image: Root | None, kernel: str | None, ram: int | None, everything: bool, as_json: bool
) -> None:
    """Show what the host's files will really set, and what is wrong. Changes nothing."""
    finish(auditing.audit(Target(image, kernel, ram)), as_json, everything)


@sysctl.command()
@click.option(
    "--rtt",
    required=True,
    metavar="TIME",
    callback=parsed_by(units.seconds),
    help="The longest round trip, such as 300ms.",
)
@click.option(
    "--rate",
    required=True,
    metavar="RATE",
    callback=parsed_by(units.bits_per_second),
    help="What one flow should reach, such as 3.5Gbit.",
)
@click.option(
    "--flows",
    type=click.IntRange(1, 10**9),
    default=1,
    show_default=True,
    help="How many such flows can fill their buffers at once.",
)
@click.option(
    "--overhead",
    type=click.Choice(["2", "4", "8"]),
    help="Bytes of buffer for each byte of window.  [default: 4 before Linux 6.6, then 2]",
)
@ram_option
@kernel_option
@json_option
def size(
    rtt: float,
    rate: float,
    flows: int,
    overhead: str | None,
    ram: int | None,
    kernel: str | None,
    as_json: bool,
) -> None:
    """Print a file with buffers for a path, and the arithmetic behind them."""
    from nostall.sysctl import sizing

    need = sizing.Need(
        rtt,
        rate,
        flows,
        ram or total_ram(),
        keys.parse_version(kernel or host.running_release()),
        overhead=int(overhead) if overhead else None,
    )
    result = sizing.size(need if kernel else need._replace(page_size=os.sysconf("SC_PAGE_SIZE")))
    if as_json:
        click.echo(json.dumps(sizing.as_json(result), indent=2))
    else:
        click.echo(sizing.as_file(result), nl=False)
    if result.needs_patch and not kernel and not live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        say("These buffers need the nostall TCP patch, which the running kernel lacks.")


@sysctl.command(epilog=PROFILES)
@click.argument("profile", metavar="PROFILE|FILE")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Go on despite warnings, such as a missing patch.")
@root_option
def apply(profile: str, dry_run: bool, force: bool, image: Root | None) -> None:
    """Install a file in /etc/sysctl.d and set its values, all or nothing."""
    target = Target(image)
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
    callback=parsed_by(_release),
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

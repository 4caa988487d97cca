# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl waive"""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterator
from pathlib import Path

import click

from nostall import locks, paths
from nostall.cli import pathtypes
from nostall.cli.sysctl.options import PROFILES, read_waivers, target_options
from nostall.progress import say
from nostall.sysctl.audit import auditing, waiver_matching, waivers
from nostall.sysctl.audit.findings import CODES
from nostall.sysctl.files import disk
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import File, read_or_empty
from nostall.sysctl.host.facts import Target
from nostall.text import printable


@click.command(epilog=PROFILES)
@click.argument("files", nargs=-1, metavar="[PROFILE|FILE]...")
@click.option("--reason", required=True, help="Why these findings may stay.")
@click.option(
    "--expires",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The last day on which the waivers hold.",
)
@click.option(
    "--code",
    "codes",
    multiple=True,
    type=click.Choice([code for code in CODES if code not in waiver_matching.ABOUT_WAIVERS]),
    metavar="CODE",
    help="Only findings with this code, notes too. Can be repeated.",
)
@click.option("--key", "keys", multiple=True, help="Only findings on this key. Can be repeated.")
@click.option(
    "--waivers",
    "out",
    type=pathtypes.OUTPUT,
    help=f"The file to add them to, or - to print them.  [default: the host's {waivers.HOST_FILE}]",
)
@target_options(without=["waivers"])
def waive(
    files: tuple[str, ...],
    reason: str,
    expires: datetime.datetime | None,
    codes: tuple[str, ...],
    keys: tuple[str, ...],
    out: Path | None,
    target: Target,
) -> None:
    """Write waivers for today's errors and warnings, so that only new ones fail.

    The findings are those of `audit`, or of `check` if files are given.
    """
    last_day = expires.date() if expires else None
    if not reason.strip():
        raise click.UsageError("--reason is empty: say why these findings may stay.")
    if last_day and last_day < waivers.today():
        raise click.UsageError(f"--expires {last_day} has passed: give a later day.")
    if files and target.image:
        raise click.UsageError("Give files, as for `check`, or --root, as for `audit`: not both.")
    if files and target.kernel and target.ram and not out:
        raise click.UsageError("With --kernel and --ram, `check` reads only --waivers: give that.")
    root = target.root
    before = _present(root, out)
    target = target._replace(waivers=before)
    report = auditing.check(files, target.for_files()) if files else auditing.audit(target)
    subjects = waiver_matching.unwaived(report.findings, codes, keys)
    if not subjects:
        say("Nothing to waive.")
        return
    with _taking_turns(root, out):
        # Another command may have added some meanwhile.
        now = _present(root, out)
        added = {each.subject for each in set(waivers.parse(now)) - set(waivers.parse(before))}
        subjects = [subject for subject in subjects if subject not in added]
        content = waivers.appended(now, (waivers.Waiver(s, reason, last_day) for s in subjects))
        if out is None:
            path = root.on_disk(waivers.HOST_FILE)
            disk.write(path, (disk.read(path) or disk.Entry())._replace(content=content))
        else:
            paths.write(out, content)
    for code, key, _, file in subjects:
        say(f"Waived: {key or file or 'the host'} [{code}]")
    say(printable(f"Added {len(subjects)} to {before.path}."))


def _present(root: Root, out: Path | None) -> File:
    if out is None:
        return read_or_empty(root, waivers.HOST_FILE)
    return File(str(out)) if paths.is_stream(out) or not out.exists() else read_waivers(out)


@contextlib.contextmanager
def _taking_turns(root: Root, out: Path | None) -> Iterator[None]:
    """The lock is on the folder, since the file is replaced."""
    if out and paths.is_stream(out):
        yield
        return
    file = out.resolve() if out else root.on_disk(waivers.HOST_FILE)
    try:
        if out:
            file.parent.mkdir(parents=True, exist_ok=True)
        else:  # readable by all, whatever the umask, since `audit` needs no root
            disk.make_folders(file.parent)
        with locks.held(file.parent, lambda: say("Waiting for another waive to finish.")):
            yield
    except PermissionError:
        remedy = "run this with sudo, or name another file with --waivers"
        raise paths.PathError("write", file, "you have no permission to", remedy) from None

# SPDX-License-Identifier: GPL-2.0-only
"""Who may change a host, one at a time, and going back through its snapshots."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.progress import say
from nostall.sysctl.change import snapshots, transaction
from nostall.sysctl.host.facts import Target
from nostall.text import printable


def require_root(target: Target) -> None:
    if not target.image and os.geteuid() != 0:
        raise NostallError("changing this host needs root: run this with sudo")


def _store(target: Target) -> Path:
    """An ordinary user can `fix` files of their own, and so has snapshots too."""
    if target.image or os.geteuid() == 0:
        return target.root.on_disk(snapshots.FOLDER)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "nostall/sysctl")


@contextlib.contextmanager
def sole_writer(
    target: Target, show: Callable[[list[str]], None], *, needs_root: bool = True
) -> Iterator[Path]:
    """Yield the snapshots' folder, locked, and with nothing left half done."""
    if needs_root:
        require_root(target)
    with snapshots.holding(_store(target)) as store:
        if (last := snapshots.newest(store)) and snapshots.is_pending(last):
            say("An earlier apply, fix or undo was interrupted, and is taken back first.")
            show(_take_back(last, target, force=False))
        yield store


def is_interrupted(target: Target) -> bool:
    folder = _store(target)
    last = snapshots.newest(folder) if os.access(folder, os.R_OK) else None
    return bool(last and snapshots.is_pending(last))


def undo(target: Target, *, force: bool, dry_run: bool = False) -> list[str]:
    """Take back the last change, and return what was done: nothing, if there was none."""
    if os.path.isdir(folder := _store(target)):  # noqa: PTH112 (it may be closed to us)
        with snapshots.holding(folder) as store:
            if last := snapshots.newest(store):
                return _take_back(last, target, force=force, dry_run=dry_run)
    require_root(target)
    return []


def _take_back(saved: Path, target: Target, *, force: bool, dry_run: bool = False) -> list[str]:
    """The caller holds the lock."""
    snapshot = snapshots.load(saved)
    if not force and (edited := list(transaction.edited_since(snapshot, target))):
        raise CheckFailedError(
            printable(
                f"nothing was changed, since {', '.join(edited)} was edited after the "
                f"{snapshot.command}. Keep a copy if you want one, then run "
                f"{target.command('undo', '--force')}. Or delete {saved} to leave it so"
            )
        )
    steps = list(transaction.describe_undo(snapshot, target, in_full=dry_run))
    what = printable(f"the {snapshot.command} of {snapshot.time}")
    if dry_run:
        return [*steps, f"Dry run: {what} was not taken back."]
    transaction.restore(saved, target)
    return [*steps, f"Took back {what}."]

# SPDX-License-Identifier: GPL-2.0-only
"""Who may change a host, one at a time, and going back through its snapshots."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.progress import say
from nostall.sysctl import snapshots, transaction
from nostall.sysctl.host import Target
from nostall.text import printable


def require_root(target: Target) -> None:
    if not target.image and os.geteuid() != 0:
        raise NostallError("changing this host needs root: run this with sudo")


@contextlib.contextmanager
def sole_writer(target: Target, show: Callable[[list[str]], None]) -> Iterator[Path]:
    """Yield the snapshots' folder, locked, and with nothing left half done."""
    require_root(target)
    with snapshots.locked(target.root, say) as store:
        if (last := snapshots.newest(store)) and snapshots.is_pending(last):
            say("An earlier apply or undo was interrupted, and is taken back first.")
            show(take_back(last, target, force=False))
        yield store


def undo(target: Target, *, force: bool) -> list[str]:
    """Take back the last apply, and return what was done: nothing, if there was none."""
    require_root(target)
    if not snapshots.folder_in(target.root).exists():
        return []
    with snapshots.locked(target.root, say) as store:
        last = snapshots.newest(store)
        return take_back(last, target, force=force) if last else []


def take_back(saved: Path, target: Target, *, force: bool) -> list[str]:
    """The caller holds the lock."""
    snapshot = snapshots.load(saved)
    if not force and (edited := list(transaction.edited_since(snapshot, target))):
        raise CheckFailedError(
            f"nothing was changed, since {printable(', '.join(edited))} was edited after the "
            "apply. Keep a copy if you want one, then run `nostall sysctl undo --force`"
        )
    steps = list(transaction.describe_undo(snapshot, target))
    transaction.restore(saved, target)
    return [*steps, printable(f"Took back the apply of {snapshot.time}.")]

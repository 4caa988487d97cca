# SPDX-License-Identifier: GPL-2.0-only
"""The steps of `apply` and `fix`: plan, take the lock, plan again, show, and commit."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from nostall.sysctl.change import history, transaction
from nostall.sysctl.change.changeset import Change
from nostall.sysctl.host.facts import Target

_DONE = {"apply": "Applied", "fix": "Repaired"}


class Proposal(NamedTuple):
    change: Change | None  # None if there is nothing to write
    lines: list[str]
    needs_lock: bool = True
    needs_root: bool = True
    leaves_findings: bool = False


def carry_out(
    command: str,
    target: Target,
    propose: Callable[[], Proposal],
    show: Callable[[list[str]], None],
    *,
    dry_run: bool,
) -> Proposal:
    proposal = propose()
    with contextlib.ExitStack() as stack:
        if proposal.needs_lock and not dry_run:
            writer = history.sole_writer(target, show, needs_root=proposal.needs_root)
            store = stack.enter_context(writer)
            # Another command may have run before we had the lock.
            proposal = propose()
        show(proposal.lines)
        if proposal.change is None:
            show(["Nothing was changed." if proposal.leaves_findings else "Nothing to change."])
        elif dry_run:
            show(["Dry run: nothing was changed."])
        else:
            transaction.commit(proposal.change, target, store, command)
            show([f"{_DONE[command]}. {target.command('undo')} takes it back."])
    return proposal

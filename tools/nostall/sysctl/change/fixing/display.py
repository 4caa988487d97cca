# SPDX-License-Identifier: GPL-2.0-only
"""A plan as text: the diff, each value that changes with it, and what is left."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl import keys
from nostall.sysctl.audit import display
from nostall.sysctl.change import diffs
from nostall.sysctl.change.fixing.choosing import Outcome
from nostall.sysctl.change.fixing.plan import Plan
from nostall.sysctl.change.fixing.repairs import Repair
from nostall.sysctl.change.fixing.surveys import LINK
from nostall.sysctl.files.sources import SYSCTL_CONF
from nostall.sysctl.keys import names
from nostall.text import printable, quoted


def lines(plan: Plan, *, guessed: bool) -> Iterator[str]:
    for file in plan.change.files:
        yield from diffs.lines(file.name, file.before, file.after)
    for outcome in plan.outcomes:
        if changed := list(_changed_values(outcome)):
            when = "from the next boot" if outcome is plan.of_host else "once the file is loaded"
            yield from (f"Values that change, {when}:", *changed, "")
    if now := {p: v for p, v in plan.change.after.items() if v != plan.change.before.get(p)}:
        yield "Values that change now:"
        for path, value in now.items():
            yield printable(f"    {names.dotted(path)}: {plan.change.before.get(path)} -> {value}")
        yield ""
    for outcome in plan.outcomes:
        for repair, harm in outcome.refused.items():
            yield f"Refused: {_what(repair)}. The audit would get worse, by:"
            # Their lines' numbers are those of a draft that is not written.
            yield from display.finding_lines([finding._replace(line=None) for finding in harm])
    for path in plan.packaged:
        yield printable(f"{path} is a package's or a program's, and is left alone.")
    if plan.left:
        yield "Left for you to decide:"
        yield from display.finding_lines(plan.left)
    if not guessed and any(finding.code == "misspelt-key" for finding in plan.left):
        yield "--guess corrects misspelt keys too."


def _what(repair: Repair) -> str:
    if repair.file == LINK and repair.text is None:
        return f"making systemd read {SYSCTL_CONF}"
    if repair.text is None:
        return printable(f"making all of {repair.file} readable")
    return f"repairing {quoted(repair.text)} in {printable(repair.file)}"


def _changed_values(outcome: Outcome) -> Iterator[str]:
    old, new = outcome.before.prediction, outcome.after.prediction
    for path in sorted(
        {*old.settled.state, *old.procps.state, *new.settled.state, *new.procps.state}
    ):
        at_boot = old.settled.state.get(path), new.settled.state.get(path)
        by_hand = old.procps.state.get(path), new.procps.state.get(path)
        shown = [(at_boot, "")] if at_boot[0] != at_boot[1] else []
        if by_hand[0] != by_hand[1] and not (shown and by_hand[1] == at_boot[1]):
            shown.append((by_hand, ", with `sysctl --system`"))
        running = (new.host.live or {}).get(path) if new.whole_host else None
        for pair, loader in shown:
            before, after = ("not set" if value is None else value for value in pair)
            now = f" ({running} now)" if running not in (None, before) else ""
            yield printable(f"    {names.dotted(path)}: {before}{now} -> {after}{loader}")
        if shown and (key := keys.lookup(path)) and key.caution:
            yield f"        {key.caution}"

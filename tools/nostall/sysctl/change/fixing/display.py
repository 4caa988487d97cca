# SPDX-License-Identifier: GPL-2.0-only
"""A plan as text: the diff, each value that changes with it, and what is left."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit import display
from nostall.sysctl.change import diffs
from nostall.sysctl.change.fixing import value_changes
from nostall.sysctl.change.fixing.offers import Offer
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
        if changes := value_changes.between(outcome.before.prediction, outcome.after.prediction):
            changed = (line for change in changes for line in change.lines())
            when = "from the next boot" if outcome is plan.of_host else "once the file is loaded"
            yield from (f"Values that change, {when}:", *changed, "")
    if now := {p: v for p, v in plan.change.after.items() if v != plan.change.before.get(p)}:
        yield "Values that change now:"
        for path, value in now.items():
            yield printable(f"    {names.dotted(path)}: {plan.change.before.get(path)} -> {value}")
        yield ""
    if declined := [offer for outcome in plan.outcomes for offer in outcome.declined]:
        yield "Not repaired, as nobody knows whether these values are still wanted:"
        yield from (line for offer in declined for line in offer_lines(offer))
        yield from ("To take them, add --accept KEY for each key, or --accept-all.", "")
    for outcome in plan.outcomes:
        for repair, harm in outcome.refused.items():
            yield f"Refused: {_what(repair)}. The audit would get worse, by:"
            # Their lines' numbers are those of a draft that is not written.
            yield from display.finding_lines([finding._replace(line=None) for finding in harm])
    for path in plan.packaged:
        yield printable(f"{path} is a package's or a program's, and is left alone.")
    for path, kind in plan.foreign.items():
        yield printable(f"{path} is {kind}, not a sysctl file, and is left alone.")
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


def offer_lines(offer: Offer) -> Iterator[str]:
    what = _what(offer.repair)
    yield f"{what[0].upper()}{what[1:]} would change:"
    yield from (line for change in offer.changes for line in change.lines())

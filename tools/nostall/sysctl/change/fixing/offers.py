# SPDX-License-Identifier: GPL-2.0-only
"""Repairs that would change a value, and which of them the user takes."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nostall.sysctl.change.fixing import value_changes
from nostall.sysctl.change.fixing.repairs import Repair
from nostall.sysctl.change.fixing.surveys import LINK, Survey
from nostall.sysctl.change.fixing.value_changes import BY_HAND, ValueChange
from nostall.sysctl.files import syntax
from nostall.sysctl.files.sources import SYSCTL_CONF
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names
from nostall.text import decode, printable


class Offer(NamedTuple):
    repair: Repair
    changes: Sequence[ValueChange]


Consent = Callable[[Offer], bool]


def among(made: Sequence[Repair], start: Survey, end: Survey) -> list[Offer]:
    """Every value that changes from `start` to `end` is in one of these."""
    by_text: dict[tuple[str, str], list[Repair]] = {}
    for repair in made:
        by_text.setdefault((repair.file, repair.becomes), []).append(repair)
    texts = {
        file: syntax.LINE_END.split(decode(content))
        for file, content in end.draft.contents.items()
        if content != start.draft.contents[file]
    }

    def causes(change: ValueChange, line: Line | None) -> Iterator[Iterable[Repair]]:
        """The likeliest first."""
        if line and (file := end.real.get(printable(line.file))):
            # To procps, lines that end in a carriage return alone are one.
            for text in texts.get(file, [])[line.number - 1 : line.number]:
                yield by_text.get((file, text), ())
            link = file == end.real.get(SYSCTL_CONF) and change.when != BY_HAND
            whole = (Repair(file), *[Repair(LINK)] * link)
            yield (each for each in whole if each in by_text.get((each.file, ""), ()))
        yield (repair for repair in made if repair.disables)
        yield made

    found: dict[Repair, list[ValueChange]] = {}
    for change, line in value_changes.between(start.prediction, end.prediction).items():
        if not value_changes.is_harmless(change, end.prediction):
            for repair in next(filter(None, map(list, causes(change, line)))):
                found.setdefault(repair, []).append(change)
    return [Offer(repair, found[repair]) for repair in made if repair in found]


def to_keys(accepted: Iterable[str]) -> Consent:
    """A key may be a pattern. It brings those that the kernel changes along with it."""
    patterns = [names.to_path(name) for name in accepted]

    def consent(offer: Offer) -> bool:
        paths = [change.path for change in offer.changes if not change.follows]
        return all(
            any(path == each or fnmatch.fnmatchcase(path, each) for each in patterns)
            for path in paths or [names.to_path(offer.repair.key or offer.changes[0].path)]
        )

    return consent


def remembered(ask: Consent) -> Consent:
    """The plan is made several times. Ask again only if a repair would then change more."""
    declined: set[Repair] = set()
    taken: set[tuple[Repair, str, str | None]] = set()

    def consent(offer: Offer) -> bool:
        changes = {(offer.repair, change.path, change.after) for change in offer.changes}
        if offer.repair not in declined and not changes <= taken:
            if ask(offer):
                taken.update(changes)
            else:
                declined.add(offer.repair)
        return offer.repair not in declined

    return consent

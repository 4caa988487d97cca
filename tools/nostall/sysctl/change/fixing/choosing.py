# SPDX-License-Identifier: GPL-2.0-only
"""Making every repair but those after which the audit would be worse."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change.fixing import repairs
from nostall.sysctl.change.fixing.repairs import Repair
from nostall.sysctl.change.fixing.surveys import Draft, Survey


class Outcome(NamedTuple):
    before: Survey
    after: Survey
    refused: Mapping[Repair, Sequence[Finding]]  # each with the findings that it would bring


class Chooser(NamedTuple):
    survey: Callable[[Draft], Survey]
    guess: bool
    may_link: bool = False

    def choose(self, draft: Draft) -> Outcome:
        first = start = self.survey(draft)
        # Until nothing changes, as that is what a second `fix` will find.
        while True:
            end, refused = self._without_harm(start)
            if end.draft == start.draft:
                return Outcome(first, end, refused)
            start = end

    def _all_but(self, start: Survey, barred: Collection[Repair]) -> tuple[Survey, list[Repair]]:
        survey = start
        made: list[Repair] = []
        while True:
            draft, more = repairs.step(
                survey, lambda each: each not in barred, guess=self.guess, may_link=self.may_link
            )
            if not more:
                return survey, list(dict.fromkeys(made))
            survey = self.survey(draft)
            made += more

    def _harm(self, start: Survey, *barred: Collection[Repair]) -> list[Finding]:
        return self._all_but(start, set[Repair]().union(*barred))[0].faults_beyond(start)

    def _without_harm(self, start: Survey) -> tuple[Survey, dict[Repair, list[Finding]]]:
        refused: dict[Repair, list[Finding]] = {}
        while True:
            end, made = self._all_but(start, refused)
            if not (harm := end.faults_beyond(start)):
                return end, refused
            guilty = self._by_key(start, refused, made, harm)
            refused |= guilty or self._by_halving(start, refused, made, harm)

    def _by_key(
        self, start: Survey, refused: Collection[Repair], made: list[Repair], harm: list[Finding]
    ) -> dict[Repair, list[Finding]]:
        """Nearly always, the new finding is on the key whose line was mended."""
        on_key: dict[str | None, list[Finding]] = {}
        for finding in harm:
            on_key.setdefault(finding.key, []).append(finding)
        suspects = [repair for repair in made if repair.key and repair.key in on_key]
        stays = {f.key for f in self._harm(start, refused, suspects)} if suspects else set()
        return {repair: on_key[repair.key] for repair in suspects if repair.key not in stays}

    def _by_halving(
        self, start: Survey, refused: Collection[Repair], made: list[Repair], harm: list[Finding]
    ) -> dict[Repair, list[Finding]]:
        """Find the first repair with which the first new finding appears."""
        # A disabling is what keeps many a mend from doing harm, so those come first.
        order = sorted(made, key=lambda repair: not repair.disables)
        sought = harm[0].code, harm[0].key
        harmless, harmful = 0, len(order)
        while harmful - harmless > 1:
            middle = (harmless + harmful) // 2
            if any((f.code, f.key) == sought for f in self._harm(start, refused, order[middle:])):
                harmful = middle
            else:
                harmless = middle
        culprit = order[harmful - 1]
        stays = {(f.code, f.key) for f in self._harm(start, refused, [culprit])}
        return {culprit: [f for f in harm if (f.code, f.key) not in stays] or harm[:1]}

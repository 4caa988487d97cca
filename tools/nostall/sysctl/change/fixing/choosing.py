# SPDX-License-Identifier: GPL-2.0-only
"""Making every repair but those that worsen the audit, or change a value without consent."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change.fixing import offers, repairs
from nostall.sysctl.change.fixing.offers import Consent, Offer
from nostall.sysctl.change.fixing.repairs import Repair
from nostall.sysctl.change.fixing.surveys import Draft, Survey


class Outcome(NamedTuple):
    before: Survey
    after: Survey
    refused: Mapping[Repair, Sequence[Finding]]  # each with the findings that it would bring
    declined: Sequence[Offer]


class Chooser(NamedTuple):
    survey: Callable[[Draft], Survey]
    guess: bool
    consent: Consent
    may_link: bool = False

    def choose(self, draft: Draft) -> Outcome:
        # The last round tries the declined repairs again, and so comes to the same draft.
        chooser = self._replace(survey=functools.lru_cache(2)(self.survey))
        first = start = self.survey(draft)
        # Until nothing changes, as that is what a second `fix` will find.
        while True:
            outcome = chooser._with_consent(start)
            if outcome.after.draft == start.draft:
                return outcome._replace(before=first)
            start = outcome.after

    def _with_consent(self, start: Survey) -> Outcome:
        """Ends only once each value that changes was consented to, as it is in the result."""
        declined: dict[Repair, Offer] = {}
        while True:
            end, made, refused = self._without_harm(start, declined)
            found = offers.among(made, start, end) if made else []
            # What a line's repair changes depends on whether its whole file is read.
            for whole_file in (True, False):
                stage = (offer for offer in found if (offer.repair.text is None) == whole_file)
                if more := {offer.repair: offer for offer in stage if not self.consent(offer)}:
                    declined |= more
                    break
            else:
                return Outcome(start, end, refused, list(declined.values()))

    def _all_but(self, start: Survey, barred: Collection[Repair]) -> tuple[Survey, list[Repair]]:
        survey = start
        made: list[Repair] = []
        while step := repairs.step(
            survey, lambda each: each not in barred, guess=self.guess, may_link=self.may_link
        ):
            survey = self.survey(step.draft)
            made += step.repairs
        return survey, list(dict.fromkeys(made))

    def _harm(self, start: Survey, *barred: Collection[Repair]) -> list[Finding]:
        return self._all_but(start, set[Repair]().union(*barred))[0].faults_beyond(start)

    def _without_harm(
        self, start: Survey, declined: Collection[Repair]
    ) -> tuple[Survey, list[Repair], dict[Repair, list[Finding]]]:
        refused: dict[Repair, list[Finding]] = {}
        while True:
            end, made = self._all_but(start, barred := {*declined, *refused})
            if not (harm := end.faults_beyond(start)):
                return end, made, refused
            guilty = self._by_key(start, barred, made, harm)
            refused |= guilty or self._by_halving(start, barred, made, harm)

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

# SPDX-License-Identifier: GPL-2.0-only
"""Which findings are waived, and which waivers are of no more use."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from nostall.sysctl.audit import rules, waivers
from nostall.sysctl.audit.findings import CODES, Finding, about_file, gravest_first
from nostall.sysctl.audit.waivers import HOST_FILE, BadWaiversError, Subject, Waiver
from nostall.sysctl.files.sources import read_or_empty
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import printable, quoted

ABOUT_WAIVERS = ("bad-waivers", "stale-waiver", "expired-waiver")


class Waived(NamedTuple):
    finding: Finding
    waiver: Waiver

    def as_note(self) -> Finding:
        until = f" until {self.waiver.expires}" if self.waiver.expires else ""
        message = f"Waived{until} in {self.waiver.source}: {self.waiver.reason}"
        return self.finding._replace(severity="note", message=printable(message))

    def as_json(self) -> dict[str, Any]:
        return self.finding._asdict() | {
            "reason": printable(self.waiver.reason),
            "expires": self.waiver.expires and str(self.waiver.expires),
            "waived_in": printable(self.waiver.source),
        }


class Sifted(NamedTuple):
    findings: Sequence[Finding]  # those that stand
    waived: Sequence[Waived]
    stale: Sequence[Waiver]
    expired: Sequence[Waiver]  # each would otherwise have waived a finding


def sift(findings: Iterable[Finding], offered: Sequence[Waiver], day: datetime.date) -> Sifted:
    by_subject: dict[tuple[Subject, str | None], Waiver] = {}
    # Of two for the same finding, the one that lasts longer counts.
    for each in sorted(offered, key=lambda waiver: waiver.expires or datetime.date.max):
        by_subject[each.subject, printable(each.source) if each.embedded else None] = each
    standing, waived, matched = [], [], set()
    for finding in findings:
        subject = waivers.subject_of(finding)
        found = [w for scope in (finding.file, None) if (w := by_subject.get((subject, scope)))]
        matched.update(found)
        if holding := [waiver for waiver in found if waiver.holds_on(day)]:
            waived.append(Waived(finding, holding[0]))
        else:
            standing.append(finding)
    stale = [waiver for waiver in offered if waiver not in matched]
    expired = [waiver for waiver in offered if waiver in matched and not waiver.holds_on(day)]
    return Sifted(standing, waived, stale, expired)


def judge(prediction: Prediction, target: Target) -> Sifted:
    """`rules.judge`, less what is waived, and with findings about the waivers themselves."""
    offered, faults = _offered(prediction, target)
    sifted = sift(rules.judge(prediction), offered, waivers.today())
    if not prediction.whole_host and not target.waivers:
        # The host's waivers are also for files that were not looked at.
        sifted = sifted._replace(stale=[waiver for waiver in sifted.stale if waiver.embedded])
    remarks = [*faults, *map(_stale, sifted.stale), *map(_expired, sifted.expired)]
    return sifted._replace(findings=gravest_first([*sifted.findings, *remarks]))


def unwaived(
    findings: Iterable[Finding], codes: Collection[str] = (), keys: Iterable[str] = ()
) -> list[Subject]:
    """What new waivers would be about: these codes, or every error and warning."""
    paths = set(map(names.to_path, keys))
    subjects = (
        waivers.subject_of(finding)
        for finding in findings
        if (finding.code in codes if codes else finding.severity != "note")
        and (not paths or names.to_path(finding.key or "") in paths)
        and finding.code not in ABOUT_WAIVERS
    )
    return list(dict.fromkeys(subjects))


def _offered(prediction: Prediction, target: Target) -> tuple[list[Waiver], list[Finding]]:
    """A fault in a file that the user named stops the command. Any other is a finding."""
    offered = waivers.parse(target.waivers) if target.waivers else []
    found = [] if target.waivers else [(waivers.parse, read_or_empty(target.root, HOST_FILE))]
    found += [(waivers.parse_embedded, file) for file in prediction.sources.loaded]
    faults = []
    for parse, file in found:
        try:
            offered += parse(file)
        except BadWaiversError as error:
            message = f"No waiver here counts, as {error.cause}."
            faults.append(about_file("bad-waivers", file.path, message))
    return offered, faults


def _stale(waiver: Waiver) -> Finding:
    if waiver.subject.code not in CODES:
        return _about("stale-waiver", waiver, "names no known code. Correct it, or delete it.")
    return _about("stale-waiver", waiver, "is needed by no finding. Delete it.")


def _expired(waiver: Waiver) -> Finding:
    remedy = "so its finding counts again. Fix that, or give the waiver a later date."
    return _about("expired-waiver", waiver, f"expired after {waiver.expires}, {remedy}")


def _about(code: str, waiver: Waiver, what: str) -> Finding:
    waived_code, key, value, file = waiver.subject
    subject = f" for {quoted(value or '')}" if key else f" for {quoted(file)}" if file else ""
    message = f"The waiver of {quoted(waived_code)}{subject} {what}"
    return about_file(code, waiver.source, message)._replace(key=key and printable(key))

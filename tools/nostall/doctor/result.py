# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's result, and its JSON form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from nostall.doctor.check import Finding, PatchVerdict
from nostall.flows.report import Report
from nostall.text import printable

FORMAT_VERSION = 1
PATCHES = {"tcp": "TCP", "dm-crypt": "dm-crypt"}


class Waited(NamedTuple):
    seconds: float
    until: datetime


class Result(NamedTuple):
    findings: Sequence[Finding]  # the worst first
    notes: Sequence[str]
    checked: Sequence[str]
    unchecked: Sequence[str]
    patches: Sequence[PatchVerdict]
    since_boot: Mapping[str, int]
    unexplained: Mapping[str, int]
    volume: Mapping[str, int]
    traffic: Report | None
    waited: Waited | None = None

    def as_json(self, seconds: float) -> dict[str, Any]:
        traffic = self.traffic.as_json() if self.traffic else {}
        return {
            "format_version": FORMAT_VERSION,
            "seconds": seconds,
            "waited": self.waited
            and {
                "seconds": round(self.waited.seconds, 1),
                "until": self.waited.until.isoformat(timespec="seconds"),
            },
            "findings": [
                {
                    "code": finding.code,
                    "namespace": finding.namespace and printable(finding.namespace),
                    "evidence": printable(finding.evidence),
                    "advice": finding.advice._asdict(),
                }
                for finding in self.findings
            ],
            "patches": {
                each.patch: {"helps": each.helps, "reason": each.reason} for each in self.patches
            },
            "since_boot": self.since_boot,
            "unexplained": {printable(what): count for what, count in self.unexplained.items()},
            "notes": [printable(note) for note in self.notes],
            "checked": self.checked,
            "unchecked": [printable(text) for text in self.unchecked],
            "traffic": self.volume,
            "flows": traffic.get("flows", []),
            "services": traffic.get("services", []),
        }

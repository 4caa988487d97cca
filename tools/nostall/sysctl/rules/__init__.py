# SPDX-License-Identifier: GPL-2.0-only
"""From a prediction to findings. Nothing here reads the machine or prints."""

from nostall.sysctl.findings import SEVERITIES, Finding
from nostall.sysctl.prediction import Prediction
from nostall.sysctl.rules import conflicts, files, lines, memory, surroundings


def judge(prediction: Prediction) -> list[Finding]:
    """The findings, the gravest first."""
    found = (
        finding
        for rules in (files, lines, conflicts, memory, surroundings)
        for finding in rules.judge(prediction)
    )
    return sorted(
        dict.fromkeys(found),
        key=lambda f: (SEVERITIES.index(f.severity), f.file or "", f.line or 0),
    )

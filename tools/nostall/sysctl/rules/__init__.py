# SPDX-License-Identifier: GPL-2.0-only
"""From a prediction to findings. Nothing here reads the machine or prints."""

from nostall.sysctl.findings import Finding, gravest_first
from nostall.sysctl.prediction import Prediction
from nostall.sysctl.rules import conflicts, files, lines, memory, surroundings


def judge(prediction: Prediction) -> list[Finding]:
    """The findings, the gravest first."""
    return gravest_first(
        finding
        for rules in (files, lines, conflicts, memory, surroundings)
        for finding in rules.judge(prediction)
    )

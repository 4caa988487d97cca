# SPDX-License-Identifier: GPL-2.0-only
"""From a prediction to findings. Nothing here reads the machine or prints."""

from nostall.sysctl.findings import Finding, gravest_first
from nostall.sysctl.prediction import Prediction
from nostall.sysctl.rules import (
    conflicts,
    features,
    files,
    interfaces,
    limits,
    lines,
    memory,
    owners,
    reserves,
    surroundings,
)

_RULES = (files, lines, conflicts, interfaces, features, limits, memory, reserves, owners)


def judge(prediction: Prediction) -> list[Finding]:
    """The findings, the gravest first."""
    return gravest_first(
        finding for rules in (*_RULES, surroundings) for finding in rules.judge(prediction)
    )

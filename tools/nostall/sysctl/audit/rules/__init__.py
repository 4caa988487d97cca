# SPDX-License-Identifier: GPL-2.0-only
"""From a prediction to findings. Nothing here reads the machine or prints."""

from nostall.sysctl.audit.findings import Finding, gravest_first
from nostall.sysctl.audit.rules import (
    conflicts,
    dumps,
    features,
    files,
    interfaces,
    limits,
    lines,
    memory,
    owners,
    reserves,
    runtime,
)
from nostall.sysctl.predict.prediction import Prediction

_RULES = (files, lines, conflicts, interfaces, features, limits, memory, reserves, owners)


def judge(prediction: Prediction) -> list[Finding]:
    """The findings, the gravest first."""
    found = (finding for rules in (*_RULES, runtime) for finding in rules.judge(prediction))
    return gravest_first(dumps.sift(found, prediction))

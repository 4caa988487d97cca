# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's result, its order, and its JSON form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nostall.advice import Advice
from nostall.doctor.checks.tcp_host import PatchVerdict
from nostall.flows.report import Flow
from nostall.text import printable

FORMAT_VERSION = 1
# Worst first: what refuses connections, what slows all of them, what slows some, then settings.
BY_HARM = (
    "conntrack",
    "ports",
    "listen-overflow",
    "memory-pressure",
    "collapse",
    "slow-flows",
    "loss",
    "sysctl-errors",
    "crypt-module",
    "crypt",
    "sysctl-warnings",
)


class Finding(NamedTuple):
    code: str
    evidence: str
    advice: Advice
    namespace: str | None = None


class Part(NamedTuple):
    """What one of the other commands has to say."""

    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    unchecked: Sequence[str] = ()
    patches: Mapping[str, PatchVerdict] = {}
    since_boot: Mapping[str, int] = {}
    flows: Sequence[Flow] = ()


def combined(parts: Iterable[Part]) -> Part:
    parts = list(parts)
    findings = [finding for part in parts for finding in part.findings]
    return Part(
        sorted(findings, key=lambda finding: BY_HARM.index(finding.code)),
        [note for part in parts for note in part.notes],
        [text for part in parts for text in part.unchecked],
        {name: verdict for part in parts for name, verdict in part.patches.items()},
        {name: count for part in parts for name, count in part.since_boot.items()},
        [flow for part in parts for flow in part.flows],
    )


def as_json(result: Part, seconds: float) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "seconds": seconds,
        "findings": [
            {
                "code": finding.code,
                "namespace": finding.namespace and printable(finding.namespace),
                "evidence": printable(finding.evidence),
                "advice": finding.advice._asdict(),
            }
            for finding in result.findings
        ],
        "patches": {name: verdict._asdict() for name, verdict in result.patches.items()},
        "since_boot": result.since_boot,
        "notes": [printable(note) for note in result.notes],
        "unchecked": [printable(text) for text in result.unchecked],
        "flows": [flow.as_json() for flow in result.flows],
    }

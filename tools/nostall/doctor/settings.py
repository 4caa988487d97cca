# SPDX-License-Identifier: GPL-2.0-only
"""The sysctl audit's part."""

from __future__ import annotations

import shlex
from pathlib import Path

from nostall.advice import Advice
from nostall.doctor.findings import Finding, Part
from nostall.flows.remedies import Machine
from nostall.sysctl.audit import auditing, waiver_matching
from nostall.sysctl.files.sources import File
from nostall.sysctl.host.facts import Target


def examine(waivers: File | None, machine: Machine) -> Part:
    command = f"{machine.program} sysctl audit"
    # A pipe cannot be read again.
    if waivers and Path(waivers.path).is_file() and not waivers.path.startswith("/dev/"):
        command += f" --waivers {shlex.quote(waivers.path)}"
    return judge(auditing.audit(Target(waivers=waivers)), command)


def judge(report: auditing.Report, command: str) -> Part:
    findings = []
    for severity in ("error", "warning"):
        if found := [each for each in report.findings if each.severity == severity]:
            first = found[0]
            place = ":".join(str(part) for part in (first.file, first.line) if part)
            about = ": ".join(filter(None, (place, first.key, first.message)))
            count = f"{len(found)} {severity}{'s' * (len(found) > 1)}"
            advice = Advice("See each, with its remedy.", command)
            evidence = f"The sysctl files have {count}{', such as' * (len(found) > 1)}: {about}"
            findings.append(Finding(f"sysctl-{severity}s", evidence, advice))
    notes = [f"Waived findings in the sysctl files: {len(report.waived)}."] if report.waived else []
    # These are mere notes to the audit, but a waiver that no longer waives must not go unseen.
    notes += [
        each.message
        for each in report.findings
        if each.code in waiver_matching.ABOUT_WAIVERS and each.severity == "note"
    ][:1]
    return Part(findings, notes)

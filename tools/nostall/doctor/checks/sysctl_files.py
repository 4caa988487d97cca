# SPDX-License-Identifier: GPL-2.0-only
"""What `sysctl audit` finds."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Note, Seen
from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.auditing import Report, audit
from nostall.sysctl.files.sources import File
from nostall.sysctl.host.facts import Target
from nostall.text import counted


def read(waivers: File | None) -> Report:
    return audit(Target(waivers=waivers))


def judge(severity: str, seen: Seen) -> Iterator[Answer]:
    waivers = seen.scene.waivers
    report = seen.after(read, waivers)
    if found := [each for each in report.findings if each.severity == severity]:
        command = f"{seen.machine.program} sysctl audit"
        # A pipe cannot be read again.
        if waivers and Path(waivers.path).is_file() and not waivers.path.startswith("/dev/"):
            command += f" --waivers {shlex.quote(waivers.path)}"
        first = found[0]
        place = ":".join(str(part) for part in (first.file, first.line) if part)
        about = ": ".join(filter(None, (place, first.key, first.message)))
        count = counted(len(found), severity)
        evidence = f"The sysctl files have {count}{', such as' * (len(found) > 1)}: {about}"
        yield Finding(
            f"sysctl-{severity}s", evidence, Advice("See each, with its remedy.", command)
        )
    if severity == "warning":
        yield from _about_waivers(report)


def _about_waivers(report: Report) -> Iterator[Note]:
    if report.waived:
        yield Note(f"Waived findings in the sysctl files: {len(report.waived)}.")
    # These are mere notes to the audit, but a waiver that no longer waives must not go unseen.
    for each in report.findings:
        if each.code in waiver_matching.ABOUT_WAIVERS and each.severity == "note":
            yield Note(each.message)
            return


ERRORS = Check("the sysctl files", functools.partial(judge, "error"), standing=True)
WARNINGS = Check("the sysctl files", functools.partial(judge, "warning"), standing=True)

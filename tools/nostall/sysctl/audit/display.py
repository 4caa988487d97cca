# SPDX-License-Identifier: GPL-2.0-only
"""Reports as text. Plain, since importing Rich takes longer than an audit does."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import click

from nostall.sysctl.audit.auditing import Report, Setting
from nostall.sysctl.audit.findings import SEVERITIES, Finding
from nostall.text import counted

SHOWN_PER_CODE = 10
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_INDENT = "    "


def report_lines(report: Report, *, everything: bool) -> Iterator[str]:
    if everything:
        for name, setting in report.settings.items():
            yield from _setting_lines(name, setting)
    waived = [each.as_note() for each in report.waived] if everything else []
    yield from finding_lines([*report.findings, *waived], everything=everything)
    counts = Counter(finding.severity for finding in report.findings)
    totals = ", ".join(counted(counts[severity], severity) for severity in SEVERITIES)
    totals += f", {len(report.waived)} waived" if report.waived else ""
    yield (
        f"{counted(len(report.settings), 'key')} in {counted(len(report.files), 'file')}, "
        f"for Linux {report.kernel}: {totals}."
        + ("" if everything or not report.settings else " --all shows each key.")
    )


def finding_lines(findings: Sequence[Finding], *, everything: bool = False) -> Iterator[str]:
    width = max(min(shutil.get_terminal_size().columns, 100), 40)
    seen: Counter[str] = Counter()
    for finding in findings:
        seen[finding.code] += 1
        if everything or seen[finding.code] <= SHOWN_PER_CODE:
            severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
            yield (
                ": ".join(filter(None, (finding.place, severity, finding.key)))
                + f" [{finding.code}]"
            )
            yield textwrap.fill(
                finding.message,
                width,
                initial_indent=_INDENT,
                subsequent_indent=_INDENT,
                break_long_words=False,
                break_on_hyphens=False,
            )
    for code, count in seen.items():
        if not everything and count > SHOWN_PER_CODE:
            yield f"... and {count - SHOWN_PER_CODE} more [{code}]."
    if findings:
        yield ""


def _setting_lines(name: str, setting: Setting) -> Iterable[str]:
    boot = "not set" if setting.next_boot is None else setting.next_boot
    by_hand = "not set" if setting.procps is None else setting.procps
    rows = {
        "next boot": boot + ("" if setting.verified else "  (not verified)"),
        "from": setting.source,
        "overrides": ", ".join(setting.overridden) or None,
        "live": setting.live,
        "sysctl --system": None if by_hand == boot else by_hand,
        "new container": setting.container,
    }
    shown = (f"{_INDENT}{label:17}{text}" for label, text in rows.items() if text is not None)
    return [click.style(name, bold=True), *shown, ""]

# SPDX-License-Identifier: GPL-2.0-only
"""How a stage ended, from its exit status and pytest's reports, and the table of all."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from nostall.text import printable

WIDTH = 80


@dataclass(frozen=True)
class Outcome:
    result: str
    seconds: float = 0
    passed: int = 0
    # Tests, counted by their reason.
    failed: Mapping[str, int] = field(default_factory=dict)
    skipped: Mapping[str, int] = field(default_factory=dict)
    note: str = ""


def _message(element: ElementTree.Element) -> str:
    return element.get("message", "").partition("\n")[0][:200]


def judge(status: int, reports: Iterable[Path], seconds: float, *, has_tests: bool) -> Outcome:
    passed, failed, skipped, whole = 0, Counter[str](), Counter[str](), True
    for report in reports:
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except ElementTree.ParseError:  # its guest died while writing it
            cases, whole = [], False
        for case in cases:
            if faults := [*case.iter("failure"), *case.iter("error")]:
                failed[f"{case.get('name')}: {_message(faults[0])}"] += 1
            elif skips := list(case.iter("skipped")):
                skipped[_message(skips[0])] += 1
            else:
                passed += 1
    if status or failed or not whole:
        result, note = "FAILED", "" if failed else "It failed outside any test: see its output."
    elif has_tests and not passed:
        result, note = "skipped", "" if skipped else "It ran no test: see its output."
    else:
        result, note = "passed", ""
    return Outcome(result, seconds, passed, dict(failed), dict(skipped), note)


def table(outcomes: Mapping[str, Outcome]) -> str:
    row = "{:<32} {:<15} {:>6} {:>6} {:>7} {:>7}".format
    lines = [row("Stage", "Result", "Passed", "Failed", "Skipped", "Minutes")]
    for name, each in outcomes.items():
        counts = each.passed, sum(each.failed.values()), sum(each.skipped.values())
        minutes = f"{each.seconds / 60:.1f}" if each.seconds else ""
        lines.append(row(name, each.result, *(count or "" for count in counts), minutes).rstrip())
        for reason in (
            each.note,
            *(f"failed: {reason}" for reason in each.failed),
            *(f"{count} skipped: {reason}" for reason, count in each.skipped.items()),
        ):
            lines += textwrap.wrap(
                printable(reason), WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 6
            )
    return "\n".join(lines)

# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's result as one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import click

from nostall.doctor.findings import Part
from nostall.flows.display import INDENT, advice_lines, wrapped

SHOWN = 4
_PATCHES = {"tcp": "TCP", "dm-crypt": "dm-crypt"}


def lines(result: Part, seconds: float) -> Iterator[str]:
    count = len(result.findings)
    if count:
        headline = f"{count} problems, the worst first." if count > 1 else "1 problem."
    else:
        headline = f"No problem found in {seconds:g} s" + (
            ", in what could be checked." if result.unchecked else "."
        )
    yield click.style(headline, bold=True, fg="yellow" if count else "green")
    for number, finding in enumerate(result.findings[:SHOWN], start=1):
        place = f" in {finding.namespace}" if finding.namespace else ""
        yield ""
        yield wrapped(f"{finding.code}{place}: {finding.evidence}", f"{number}.".ljust(len(INDENT)))
        yield from advice_lines([finding.advice])
    if count:
        yield ""
    if rest := Counter(finding.code for finding in result.findings[SHOWN:]):
        codes = ", ".join(code + f" ({n})" * (n > 1) for code, n in rest.items())
        yield wrapped(f"Also: {codes}. --json has them all.", "")
    for note in result.notes:
        yield wrapped(note, "")
    if result.since_boot:
        history = ", ".join(f"{count} {what}" for what, count in result.since_boot.items())
        yield wrapped(f"Since boot, but not now: {history}.", "")
    for name, (helps, reason) in result.patches.items():
        yield wrapped(f"Would the {_PATCHES[name]} patch help? {helps.capitalize()}: {reason}.", "")
    for text in result.unchecked:
        yield wrapped(f"Not checked: {text}.", "")

# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's result as one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import click

from nostall.doctor.result import PATCHES, Result
from nostall.flows.display import INDENT, advice_lines, wrapped

SHOWN = 4
SHOWN_COUNTS = 8
_FEW_PACKETS = 20


def _headline(result: Result, seconds: float) -> str:
    count, waited = len(result.findings), result.waited
    if count:
        when = f" at {waited.until:%Y-%m-%d %H:%M:%S %Z}" if waited else ""
        return f"{count} problems{when}, the worst first." if count > 1 else f"1 problem{when}."
    found = "No cause found" if result.unexplained else "No problem found"
    caveat = ", in what could be checked" * bool(result.unchecked)
    return f"{found} in {round(waited.seconds) if waited else seconds:g} s{caveat}."


def _counts(counts: Mapping[str, int]) -> str:
    largest = Counter(counts).most_common(SHOWN_COUNTS)
    rest = len(counts) - len(largest)
    return ", ".join(f"{n} {what}" for what, n in largest) + f", and {rest} more" * bool(rest)


def _all_clear(result: Result) -> Iterator[str]:
    yield wrapped(f"Looked at: {', '.join(result.checked)}.", "")
    if not (volume := result.volume):
        return
    connections = f"{result.traffic.connections} open and " if result.traffic else ""
    text = (
        f"Traffic: {connections}{volume['tcp_opened']} new TCP connections, "
        f"{volume['tcp_segments']} segments of which {volume['tcp_resent']} were sent again, and "
        f"{volume['udp_datagrams']} UDP datagrams."
    )
    if volume["tcp_segments"] + volume["udp_datagrams"] < _FEW_PACKETS and not result.waited:
        text += " That is too little to judge a network by: --wait watches until the trouble comes."
    yield wrapped(text, "")


def lines(result: Result, seconds: float) -> Iterator[str]:
    colour = "yellow" if result.findings or result.unexplained else "green"
    yield click.style(_headline(result, seconds), bold=True, fg=colour)
    for number, finding in enumerate(result.findings[:SHOWN], start=1):
        place = f" in {finding.namespace}" if finding.namespace else ""
        yield ""
        yield wrapped(f"{finding.code}{place}: {finding.evidence}", f"{number}.".ljust(len(INDENT)))
        yield from advice_lines([finding.advice])
    yield from [""] if result.findings else _all_clear(result)
    if rest := Counter(finding.code for finding in result.findings[SHOWN:]):
        codes = ", ".join(code + f" ({n})" * (n > 1) for code, n in rest.items())
        yield wrapped(f"Also: {codes}. --json has them all.", "")
    if result.unexplained:
        yield wrapped(f"Rose, and no check explains it: {_counts(result.unexplained)}.", "")
    for note in result.notes:
        yield wrapped(note, "")
    if result.since_boot:
        yield wrapped(f"Since boot, but not now: {_counts(result.since_boot)}.", "")
    for name, helps, reason in result.patches:
        yield wrapped(f"Would the {PATCHES[name]} patch help? {helps.capitalize()}: {reason}.", "")
    for text in result.unchecked:
        yield wrapped(f"Not checked: {text}.", "")

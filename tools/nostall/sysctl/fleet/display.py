# SPDX-License-Identifier: GPL-2.0-only
"""A summary as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nostall.sysctl.fleet.summary import Summary
from nostall.text import counted, some_of

_HOSTS, _ROWS, _GROUPS = 3, 5, 10


def lines(summary: Summary, *, everything: bool) -> Iterator[str]:
    hosts, rows, groups = (None, None, None) if everything else (_HOSTS, _ROWS, _GROUPS)
    tallies = [tally for tally in summary.findings if everything or tally.severity != "note"]
    for severity, code, affected, subjects in tallies:
        named = "" if subjects else f": {some_of(affected, hosts)}"
        yield f"{severity} [{code}] on {counted(len(affected), 'host')}{named}"
        yield from _cut([f"{key}: {some_of(some, hosts)}" for key, some in subjects.items()], rows)
    yield from [""] * bool(tallies)
    for members, differences in summary.differing[:groups]:
        yield f"Unlike the rest: {some_of(members, hosts)}"
        texts = [
            f"{key}: {_value(value)}, against {_value(usual)} on {counted(count, 'host')}"
            for key, value, usual, count in differences
        ]
        yield from _cut(texts, rows)
    if groups and len(summary.differing) > groups:
        yield f"... and {len(summary.differing) - groups} more ways to differ."
    yield from [""] * bool(summary.differing)
    yield from (f"Not read: {file}: {reason}." for file, reason in summary.unread)
    differing = sum(len(group.hosts) for group in summary.differing)
    yield (
        f"{counted(len(summary.hosts), 'host')}: {len(summary.failing)} with an error or a "
        f"warning, {differing} unlike the rest"
        + (f", and {len(summary.unread)} more not read." if summary.unread else ".")
        + ("" if everything else " --all shows notes, and every key and host.")
    )


def _cut(rows: Sequence[str], most: int | None) -> Iterator[str]:
    yield from (f"    {row}" for row in rows[:most])
    if most and len(rows) > most:
        yield f"    ... and {len(rows) - most} more"


def _value(value: str | None) -> str:
    return "not set" if value is None else value

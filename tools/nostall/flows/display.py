# SPDX-License-Identifier: GPL-2.0-only
"""Flows as text. Plain, since importing Rich would take longer than all the deciding."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator

import click

from nostall.advice import Advice
from nostall.flows.limits import show_rate
from nostall.flows.report import Flow, Report
from nostall.text import printable
from nostall.units import show_us

INDENT = "    "


def wrapped(text: str, first: str = INDENT, rest: str = INDENT) -> str:
    return textwrap.fill(
        printable(text),
        max(min(shutil.get_terminal_size().columns, 100), 40),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def advice_lines(advice: Iterable[Advice]) -> Iterator[str]:
    for text, command in advice:
        yield wrapped(text)
        if command:  # on one line, to be pasted
            yield f"{INDENT}  {printable(command)}"


def who(flow: Flow) -> str:
    owner, namespace = flow.connection.owner, flow.connection.namespace.name
    place = owner.container if owner and owner.container else namespace
    name = f"{owner.name} (pid {owner.pid})" if owner else "a process"
    return printable(f"{name} in {place}" if place else name)


def what(flow: Flow) -> str:
    rate, remote = show_rate(flow.found.rate), flow.connection.remote
    sends = flow.found.direction == "sending"
    return f"sends {rate} to {remote}" if sends else f"receives {rate} from {remote}"


def report_lines(report: Report) -> Iterator[str]:
    advised: dict[tuple[Advice, ...], int] = {}
    for number, flow in enumerate(report.flows, start=1):
        cause = flow.found.verdict.cause
        limit = click.style(cause.limit, bold=True, fg="yellow" if flow.is_finding else None)
        place = f"{number}.".ljust(len(INDENT) - 1)
        yield f"{place} {limit}: {who(flow)} {what(flow)}, RTT {show_us(flow.found.rtt_us)}"
        yield wrapped(flow.found.verdict.evidence)
        if (first := advised.setdefault(tuple(flow.advice), number)) < number:
            yield f"{INDENT}The next step is as for {first}."
        else:
            yield from advice_lines(flow.advice)
        yield ""
    for text in report.unchecked:
        yield wrapped(f"Not checked: {text}.", "")
    busy = f"The busiest {len(report.flows)}" if report.flows else "No data moved on any"
    plural = "s" * (report.connections != 1)
    yield f"{busy} of {report.connections} connection{plural}, over {report.seconds:g} s."

# SPDX-License-Identifier: GPL-2.0-only
"""Flows as text. Plain, since importing Rich would take longer than all the deciding."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator

import click

from nostall.advice import Advice
from nostall.flows.report import Flow, Report, ShortFlows
from nostall.flows.rules.limits import show_rate
from nostall.text import counted, printable
from nostall.units import show_bytes, show_us

INDENT = "    "


def wrapped(text: str, first: str = INDENT) -> str:
    return textwrap.fill(
        printable(text),
        max(min(shutil.get_terminal_size().columns, 100), 40),
        initial_indent=first,
        subsequent_indent=INDENT,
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
    name = str(owner) if owner else "a process"
    return printable(f"{name} in {place}" if place else name)


def what(flow: Flow) -> str:
    rate, remote = show_rate(flow.found.rate), flow.connection.remote
    sends = flow.found.direction == "sending"
    return f"sends {rate} to {remote}" if sends else f"receives {rate} from {remote}"


def which(short: ShortFlows) -> str:
    service = short.service
    place = f" in {service.namespace.name}" if service.namespace.name else ""
    return printable(
        f"{len(service.closings)} short connections{place} "
        f"{'served at' if service.is_ours else 'to'} {service.endpoint} moved "
        f"{show_bytes(service.moved)}"
    )


def report_lines(report: Report) -> Iterator[str]:
    entries = [
        (
            flow.found.verdict,
            f"{who(flow)} {what(flow)}, RTT {show_us(flow.found.rtt_us)}",
            flow.advice,
        )
        for flow in report.flows
    ]
    entries += ((short.verdict, which(short), short.advice) for short in report.services)
    advised: dict[tuple[Advice, ...], int] = {}
    for number, ((cause, evidence), subject, advice) in enumerate(entries, start=1):
        limit = click.style(cause.limit, bold=True, fg="yellow" if cause.is_on_this_host else None)
        yield f"{f'{number}.'.ljust(len(INDENT) - 1)} {limit}: {subject}"
        yield wrapped(evidence)
        if (first := advised.setdefault(tuple(advice), number)) < number:
            yield f"{INDENT}The next step is as for {first}."
        else:
            yield from advice_lines(advice)
        yield ""
    for text in report.unchecked:
        yield wrapped(f"Not checked: {text}.", "")
    connections = counted(report.connections, "connection")
    over = f"over {report.seconds:g} s."
    if report.flows:
        yield f"The busiest {len(report.flows)} of {connections}, {over}"
    elif report.data_moved:
        yield f"There was traffic, but none of the {connections} could be followed, {over}"
    else:
        yield f"No data moved on any of {connections}, {over}"

# SPDX-License-Identifier: GPL-2.0-only
"""A sizing as a sysctl file, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Any

from nostall.sysctl import keys
from nostall.sysctl.audit import waivers
from nostall.sysctl.files import profiles
from nostall.sysctl.keys import values
from nostall.sysctl.sizing import buffers, connections
from nostall.sysctl.sizing.arithmetic import Sizing
from nostall.sysctl.sizing.need import Value
from nostall.units import show_bytes

FORMAT_VERSION = 1
FILE_NAME = "65-nostall-buffers-sized.conf"


def settings(sizing: Sizing) -> Iterator[Value]:
    yield from buffers.settings(sizing)
    yield from connections.settings(sizing)


def cautions(sizing: Sizing) -> Iterator[str]:
    """What whoever pipes the file into `apply` must not miss."""
    if sizing.parallel > 1:
        yield (
            f"Without the nostall TCP patch, buffers stop at {show_bytes(profiles.HUGE_BYTES)}. "
            f"One flow then reaches about {sizing.window * 8 / sizing.need.rtt / 1e6:.0f} Mb/s, "
            f"and {sizing.parallel} parallel flows fill the path. For one flow to fill it, add "
            "--accept-stalls, or --patched for a kernel that has the patch."
        )
    if waiver := buffers.stall_waiver(sizing):
        yield waiver.reason
    for key, text, _ in settings(sizing):
        if key in (buffers.RMEM, buffers.WMEM, buffers.TCP_MEM, *buffers.CAPS, *connections.LIMITS):
            now, then = sizing.need.now(key), values.numbers(text)
            if now and now[-1] > then[-1]:
                yield f"This lowers {key}, which is {' '.join(map(str, now))} now."


def as_file(sizing: Sizing) -> str:
    series = f"Linux {keys.show_version(sizing.need.version)}"
    lines = [
        f"# Needs the nostall TCP patch, on {series}."
        if sizing.needs_patch
        else f"# For {series}.",
        f"# Made by `nostall sysctl size`. Save it as {FILE_NAME}.",
        "#",
        *(f"# {label + ':':13}{text}" for label, text in _steps(sizing)),
    ]
    waiver = buffers.stall_waiver(sizing)
    for remark in (*cautions(sizing), *_remarks(sizing)):
        if not (waiver and remark == waiver.reason):
            lines += ["#", *_comment(remark)]
    for key, text, reason in settings(sizing):
        lines += ["", *_comment(reason), f"{'-' * (key in connections.OPTIONAL)}{key} = {text}"]
    if waiver:
        lines += ["", "# A waiver, which `check`, `apply` and `audit` read."]
        lines += waivers.as_comments([waiver])
    return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(
        text, 90, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
    )


def _steps(sizing: Sizing) -> Iterator[tuple[str, str]]:
    need, terms = sizing.need, []
    if need.flows:
        path = f"{need.rate / 1e6:.10g} Mb/s x {need.rtt * 1e3:.10g} ms"
        yield "In flight", f"{path} / 8 = {sizing.in_flight:,} bytes"
        why = "the most without the patch" if sizing.parallel > 1 else "the next power of two"
        yield "Window", f"{show_bytes(sizing.window)}, {why}"
        receive, send = map(show_bytes, sizing.held)
        terms.append(f"{sizing.flows} x ({receive} to receive + {send} to send)")
    if need.connections:
        terms.append(f"{need.connections} idle x {show_bytes(sizing.idle_bytes)}")
    share = f"{sizing.worst_case / need.ram:.1%} of {show_bytes(need.ram)}"
    yield "Worst case", f"{' + '.join(terms)} = {show_bytes(sizing.worst_case)}, {share}"
    if sizing.overdraft:
        extra = show_bytes(sizing.overdraft)
        yield "Overdraft", f"{extra} more while slices catch up, which the hard limit has room for"


def _remarks(sizing: Sizing) -> Iterator[str]:
    need = sizing.need
    if need.flows and not sizing.raises_buffers:
        yield "The kernel's default buffers are large enough for this window."
    if need.flows and not need.own_buffers:
        receive, send = buffers.caps(sizing)
        yield (
            "A program that sets SO_RCVBUF or SO_SNDBUF gets no autotuning, and is capped by "
            "net.core.rmem_max and wmem_max instead. If it cannot be told to leave them alone, "
            f"add --own-buffers, which sets those to {receive} and {send}."
        )
    if need.connections:
        files = connections.open_files(sizing)
        yield (
            f"No sysctl raises a service's own limit on open files: give it LimitNOFILE={files}. "
            "Of the backlog, ports, files and conntrack, a limit with no line here is high "
            "enough by default."
        )
        if (addresses := connections.source_addresses(sizing)) > 1:
            yield (
                "If they all go out to one address and port, no range has ports enough: "
                f"spread them over {addresses} source addresses, or as many destinations."
            )


def as_json(sizing: Sizing) -> dict[str, Any]:
    need = sizing.need
    return {
        "format_version": FORMAT_VERSION,
        "kernel": keys.show_version(need.version),
        "rtt_seconds": need.rtt,
        "rate_bits_per_second": need.rate,
        "flows": need.flows,
        "connections": need.connections,
        "ram_bytes": need.ram,
        "patched": need.patched,
        "in_flight_bytes": sizing.in_flight,
        "window_bytes": sizing.window if need.flows else 0,
        "parallel_flows": sizing.parallel,
        "overhead": sizing.overhead,
        "worst_case_bytes": sizing.worst_case,
        "overdraft_bytes": sizing.overdraft,
        "needs_patch": sizing.needs_patch,
        "open_files": connections.open_files(sizing),
        "settings": {value.key: value.text for value in settings(sizing)},
        "file": as_file(sizing),
    }

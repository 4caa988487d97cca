# SPDX-License-Identifier: GPL-2.0-only
"""nostall trace"""

from __future__ import annotations

import contextlib
import math
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import click

from nostall import paths
from nostall.cli import pathtypes
from nostall.cli.output import in_json, json_option, show
from nostall.text import printable
from nostall.trace import collapse, connect, crypt, window
from nostall.trace.common import Trace
from nostall.units import show_ns

FORMAT_VERSION = 1
BAR_WIDTH = 40
DEFAULT_SECONDS = 60


@click.group()
def trace() -> None:
    """Find out whether this host has the stalls. Exits with 1 if it has."""


def _lines(seen: Trace) -> Iterator[str]:
    for note in seen.notes:
        # bpftrace's own error has several lines.
        first, *rest = note.expandtabs().split("\n")
        yield f"Note: {first}" if rest else f"Note: {first.removesuffix('.')}."
        yield from (f"  {printable(line)}" for line in rest)
    if seen.seconds:
        means = f"probes on {seen.probe}" if seen.probe else "the kernel's counters alone"
        yield f"Watched Linux {platform.release()} for {seen.seconds:g} s, by {means}."
    for title, counts in (("The probes", seen.counts), ("The kernel", seen.kernel_counts)):
        if counts:
            yield f"{title} counted: " + " ".join(f"{k}={n}" for k, n in counts.items())
    for name, buckets in seen.histograms.items():
        yield from ("", f"Time: {name}") if buckets else ()
        for bucket in buckets:
            span = f"{show_ns(bucket['min_ns'])} to {show_ns(bucket['max_ns'] + 1)}"
            bar = "#" * round(BAR_WIDTH * bucket["count"] / max(b["count"] for b in buckets))
            yield f"{span:>20} {bucket['count']:9} {bar}"
    if seen.mean_ns:
        parts = (f"{part} {show_ns(ns)}" for part, ns in seen.mean_ns.items())
        yield from ("", f"Mean for a request: {', '.join(parts)}")
    yield from ("", "The longest call of each of the worst connections:") if seen.worst else ()
    for event in seen.worst:
        owner = f"{printable(event['process'])} (pid {event['pid']})" if event["pid"] else "?"
        yield (
            f"{show_ns(event['ns']):>9}  {event['local']} from {event['remote']}, {owner}, "
            f"uid {event['uid']}, {event['queued_bytes'] / 2**20:.1f} MiB queued: "
            f"{window.EVENTS[event['event']]}"
        )
    yield from ("", seen.verdict)


_duration_option = click.option(
    "--duration",
    "seconds",
    type=click.IntRange(1, 7 * 86400),
    help=f"Seconds to watch.  [default: {DEFAULT_SECONDS}]",
)


def _report(name: str, watch: Callable[[float], Trace], seconds: int | None, as_json: bool) -> None:
    seen = watch(seconds or DEFAULT_SECONDS)
    heading = {"format_version": FORMAT_VERSION, "tool": name, "kernel": platform.release()}
    show(in_json(heading | asdict(seen)) if as_json else _lines(seen))
    sys.exit(int(seen.found))


@trace.command("collapse")
@_duration_option
@json_option
@click.option(
    "--prometheus",
    "out",
    type=pathtypes.OUTPUT,
    help="Keep the histogram in this file, for node_exporter. Without --duration, run for good.",
)
def _collapse(seconds: int | None, as_json: bool, out: Path | None) -> None:
    """Time TCP's receive-buffer overflows, and name the worst."""
    if out is None:
        _report("collapse", collapse.watch, seconds, as_json)
        return
    if as_json:
        raise click.UsageError("--prometheus prints no result: leave out --json.")
    from nostall.metrics.samples import render
    from nostall.metrics.tcp import overflow_samples

    # Closed here, since on any way out the tracer must stop before Python waits for its reader.
    with contextlib.closing(collapse.histograms(seconds or math.inf)) as reports:
        for buckets, total_ns in reports:
            paths.write(out, render(overflow_samples(buckets, total_ns)).encode())


@trace.command("crypt")
@_duration_option
@json_option
def _crypt(seconds: int | None, as_json: bool) -> None:
    """Split dm-crypt's time into queues, cipher and device."""
    _report("crypt", crypt.watch, seconds, as_json)


@trace.command("connect")
@_duration_option
@json_option
def _connect(seconds: int | None, as_json: bool) -> None:
    """Time the choice of a port for outgoing connections."""
    _report("connect", connect.watch, seconds, as_json)

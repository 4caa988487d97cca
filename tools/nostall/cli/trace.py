# SPDX-License-Identifier: GPL-2.0-only
"""nostall trace"""

import json
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict

import click

from nostall.text import printable
from nostall.trace import collapse, connect, crypt
from nostall.trace.common import Trace, duration

FORMAT_VERSION = 1
BAR_WIDTH = 40


@click.group()
def trace() -> None:
    """Find out whether this host has the stalls. Exits with 1 if it has."""


def _lines(seen: Trace) -> Iterator[str]:
    yield from (f"Note: {note}." for note in seen.notes)
    if seen.seconds:
        means = f"probes on {seen.probe}" if seen.probe else "the kernel's counters alone"
        yield f"Watched Linux {platform.release()} for {seen.seconds:g} s, by {means}."
    for title, counts in (("The probes", seen.counts), ("The kernel", seen.kernel_counts)):
        if counts:
            yield f"{title} counted: " + " ".join(f"{k}={n}" for k, n in counts.items())
    for name, buckets in seen.histograms.items():
        yield from ("", f"Time: {name}") if buckets else ()
        for bucket in buckets:
            span = f"{duration(bucket['min_ns'])} to {duration(bucket['max_ns'] + 1)}"
            bar = "#" * round(BAR_WIDTH * bucket["count"] / max(b["count"] for b in buckets))
            yield f"{span:>20} {bucket['count']:9} {bar}"
    if seen.mean_ns:
        parts = (f"{part} {duration(ns)}" for part, ns in seen.mean_ns.items())
        yield from ("", f"Mean for a request: {', '.join(parts)}")
    yield from ("", "The longest call of each of the worst connections:") if seen.worst else ()
    for event in seen.worst:
        owner = f"{printable(event['process'])} (pid {event['pid']})" if event["pid"] else "?"
        yield (
            f"{duration(event['ns']):>9}  {event['local']} from {event['remote']}, {owner}, "
            f"uid {event['uid']}, {event['queued_bytes'] / 2**20:.1f} MiB queued"
        )
    yield from ("", seen.verdict)


def _add_command(name: str, watch: Callable[[float], Trace], summary: str) -> None:
    @trace.command(name, help=summary)
    @click.option(
        "--duration",
        "seconds",
        type=click.IntRange(1, 7 * 86400),
        default=60,
        show_default=True,
        help="Seconds to watch.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    def command(seconds: int, as_json: bool) -> None:
        seen = watch(seconds)
        heading = {"format_version": FORMAT_VERSION, "tool": name, "kernel": platform.release()}
        click.echo(
            json.dumps(heading | asdict(seen), indent=2) if as_json else "\n".join(_lines(seen))
        )
        sys.exit(int(seen.found))


_add_command("collapse", collapse.watch, "Time TCP's receive-buffer overflows, and name the worst.")
_add_command("crypt", crypt.watch, "Split dm-crypt's time into queues, cipher and device.")
_add_command("connect", connect.watch, "Time the choice of a port for outgoing connections.")

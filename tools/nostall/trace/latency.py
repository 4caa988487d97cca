# SPDX-License-Identifier: GPL-2.0-only
"""Running one of our bpftrace scripts around a workload."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

from nostall import process
from nostall.errors import NostallError


class Bucket(TypedDict):
    min_ns: int
    max_ns: int
    count: int


class Latency(TypedDict):
    histogram: list[Bucket]
    longest_ns: int | None
    # collapse.bt tells calls that began above its limit from the others.
    longest_above_ns: NotRequired[int]
    longest_within_ns: NotRequired[int]


def parse_output(output: str) -> Latency:
    maps = {}
    for line in filter(str.strip, output.splitlines()):
        record = json.loads(line)
        if record["type"] in ("hist", "map"):
            maps.update(record["data"])
    latency = Latency(
        histogram=[
            Bucket(min_ns=bucket["min"], max_ns=bucket["max"], count=bucket["count"])
            for bucket in maps.get("@latency_ns", [])
            if bucket["count"]
        ],
        longest_ns=maps.get("@longest_ns"),
    )
    if above := maps.get("@longest_above_ns"):
        latency["longest_above_ns"] = above
    if within := maps.get("@longest_within_ns"):
        latency["longest_within_ns"] = within
    return latency


@contextlib.contextmanager
def trace_latency(script: str, *arguments: int) -> Iterator[Latency]:
    """Trace for the length of a `with` block. The record is filled in when the block ends."""
    command = ["bpftrace", "-f", "json", "-B", "line", str(Path(__file__).with_name(script))]
    with (
        tempfile.TemporaryFile("w+") as complaints,
        process.background(
            *command, *arguments, stdout=subprocess.PIPE, stderr=complaints
        ) as tracer,
    ):

        def failure() -> NostallError:
            complaints.seek(0)
            return NostallError(
                f"bpftrace could not run {script}; it needs root, and a kernel with BTF and "
                f"kprobes:\n{complaints.read().strip()}"
            )

        assert tracer.stdout
        # bpftrace relays the script's greeting only after it has attached every probe.
        if not any('"printf"' in line for line in tracer.stdout):
            raise failure()
        latency = Latency(histogram=[], longest_ns=None)
        yield latency
        tracer.send_signal(signal.SIGINT)
        output = tracer.stdout.read()
        if tracer.wait():
            raise failure()
        latency.update(parse_output(output))

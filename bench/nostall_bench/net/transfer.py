# SPDX-License-Identifier: GPL-2.0-only
"""The sending daemon and its reader, at the two ends of a path."""

import contextlib
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import TypedDict

from nostall import process, resources
from nostall.errors import NostallError
from nostall_bench.net import reader
from nostall_bench.net.network import SENDER_ADDRESS, Network


class Interval(TypedDict):
    """What arrived in about a second. The reader's samples say more, and iperf3's only this."""

    second: int
    bytes: int
    seconds: float


def rate_mbit(samples: Sequence[Interval]) -> float | None:
    """None if no time passed, by a clock that counts nanoseconds."""
    seconds = sum(each["seconds"] for each in samples)
    size = sum(each["bytes"] for each in samples)
    return size * 8 / seconds / 1e6 if seconds >= 1e-9 else None


def source(package: str, name: str) -> str:
    """The path of a module's file, for running it as a program of its own."""
    return str(resources.on_disk(resources.packaged(package, name)))


def script(file: str) -> list[process.Argument]:
    """These need only the standard library, and start faster without more."""
    return [sys.executable, "-I", "-S", file]


@contextlib.contextmanager
def reading(
    network: Network,
    seconds: int,
    *reader_options: process.Argument,
    address: str = SENDER_ADDRESS,
    flows: int = 1,
) -> Iterator[Iterator[reader.Sample]]:
    """The reader's sample of each of its first `seconds`, as that second ends."""

    def samples(lines: Iterator[str]) -> Iterator[reader.Sample]:
        for line in itertools.islice(itertools.chain(lines, itertools.repeat("")), seconds):
            if not line:
                raise NostallError("the reader failed: see its message above")
            yield json.loads(line)

    serve = network.sender.command(
        *script(source("nostall_bench.net", "daemon.py")),
        "--address",
        address,
        "--flows",
        flows,
        "--seconds",
        seconds + 3600,
    )
    with process.background(*serve, stdout=subprocess.PIPE) as server:
        assert server.stdout
        if not (port := server.stdout.readline().strip()):
            raise NostallError("the sending daemon did not start: see its message above")
        read = network.receiver.command(
            *script(source("nostall_bench.net", "reader.py")),
            address,
            port,
            "--flows",
            flows,
            *reader_options,
        )
        with process.background(*read, stdout=subprocess.PIPE) as client:
            assert client.stdout
            yield samples(client.stdout)


def flat_out(
    network: Network, seconds: int
) -> contextlib.AbstractContextManager[Iterator[reader.Sample]]:
    """A reader that keeps up."""
    phases = "--cycles=1", f"--fast-seconds={seconds}", "--slow-seconds=1", "--slow-percent=100"
    return reading(network, seconds, *phases)

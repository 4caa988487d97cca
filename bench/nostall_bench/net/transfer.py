# SPDX-License-Identifier: GPL-2.0-only
"""The sending daemon and its reader, at the two ends of a path."""

import contextlib
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import IO, TypedDict

from nostall import process, resources
from nostall.errors import NostallError
from nostall_bench.net import reader
from nostall_bench.net.network import SENDER_ADDRESS, Network

_HERE = "nostall_bench.net"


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


def script(package: str, name: str) -> list[process.Argument]:
    """These need only the standard library, and start faster without more."""
    return [sys.executable, "-I", "-S", source(package, name)]


@contextlib.contextmanager
def started(
    name: str, command: Sequence[process.Argument]
) -> Iterator[tuple["subprocess.Popen[str]", IO[str], str]]:
    """A helper once it is ready, its output, and the line with which it said so."""
    with process.background(*command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        if not (greeting := child.stdout.readline().strip()):
            raise NostallError(f"the {name} did not start: see its message above")
        yield child, child.stdout, greeting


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

    serve = *script(_HERE, "daemon.py"), f"--address={address}", f"--seconds={seconds + 3600}"
    read = *script(_HERE, "reader.py"), *reader_options, f"--flows={flows}", address
    with (
        started("sending daemon", network.sender.command(*serve, f"--flows={flows}")) as (*_, port),
        process.background(*network.receiver.command(*read, port), stdout=subprocess.PIPE) as child,
    ):
        assert child.stdout
        yield samples(child.stdout)


def flat_out(
    network: Network, seconds: int
) -> contextlib.AbstractContextManager[Iterator[reader.Sample]]:
    """A reader that keeps up."""
    phases = "--cycles=1", f"--fast-seconds={seconds}", "--slow-seconds=1", "--slow-percent=100"
    return reading(network, seconds, *phases)

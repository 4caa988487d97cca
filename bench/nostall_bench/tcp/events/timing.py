# SPDX-License-Identifier: GPL-2.0-only
"""The longest that the kernel holds the CPU for one event, and for all that it defers from it."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from nostall.errors import CheckFailedError
from nostall.proc import counters
from nostall_bench.net import transfer

AFTERMATH_SECONDS = 1
# Only the lab's User-Mode Linux has it.
STOPWATCH = Path("/sys/module/stopwatch/parameters/longest_ns")


@contextlib.contextmanager
def _stopwatch() -> Iterator[Callable[[], int]]:
    with STOPWATCH.open("r+b", buffering=0) as file:
        file.write(b"0")
        file.seek(0)
        yield lambda: int(file.read(32))


@contextlib.contextmanager
def _waiter() -> Iterator[Callable[[], int]]:
    waiter = transfer.script("nostall_bench.tcp.events", "waiter.py")
    with transfer.started("waiter", waiter) as (child, output, _):

        def stop() -> int:
            child.send_signal(signal.SIGUSR1)
            return int(output.readline())

        yield stop


def longest_hold(event: Callable[[], object]) -> int:
    with (_stopwatch if STOPWATCH.exists() else _waiter)() as stop:
        event()
        # Reading the counters holds the CPU too, so that waits until the end.
        time.sleep(AFTERMATH_SECONDS)
        longest = stop()
    now = counters.of_process()
    if now["TcpExtTCPCollapsePurgeQueued"] > now["TcpExtTCPCollapsePurgeDone"]:
        raise CheckFailedError("the kernel's worker had not finished: is this machine busy?")
    return longest

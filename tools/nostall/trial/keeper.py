# SPDX-License-Identifier: GPL-2.0-only
"""A process that makes a change for us, and takes it back however we end.

It does all the switching, so no write of ours can land after its undo. It learns of our end when
its socket closes, which SIGKILL causes too. It shares our lock, so the next `apply` waits for it.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import signal
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, Protocol

from nostall.errors import NostallError
from nostall.progress import say
from nostall.text import printable

GRACE_SECONDS = 0.5
_PID_BYTES = 4


class Switchable(Protocol):
    def begin(self) -> None:
        """Save what `end` needs."""

    def switch(self, on: bool) -> None: ...

    def end(self) -> None:
        """Put everything back. It can be called again, from either process."""


class Keeper:
    def __init__(self, channel: socket.socket, group: mmap.mmap) -> None:
        self._channel, self._group = channel, group

    def switch(self, on: bool) -> None:
        with self._channel.makefile("rb") as answers, contextlib.suppress(ConnectionError):
            self._channel.sendall(bytes([on]))
            if answer := answers.readline():
                if complaint := json.loads(answer):
                    raise NostallError(complaint)
                return
        raise NostallError("the process that holds the undo was killed: run this again")

    def watch(self, group: int) -> None:
        """Name the process group that must not outlive the trial, or 0. A child can call this."""
        self._group[:] = group.to_bytes(_PID_BYTES, "little")


@contextlib.contextmanager
def keeping(change: Switchable) -> Iterator[Keeper]:
    ours, theirs = socket.socketpair()
    group = mmap.mmap(-1, _PID_BYTES)
    # The child keeps them blocked, so that only SIGKILL can stop its undo.
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if not (pid := os.fork()):
        ours.close()
        _keep(change, theirs, group)
    try:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        yield Keeper(ours, group)
    finally:
        ours.close()
        if os.waitpid(pid, 0)[1]:
            _finish(change, group)


def _keep(change: Switchable, channel: socket.socket, group: mmap.mmap) -> NoReturn:
    status, caller = 1, os.getppid()
    try:
        os.setsid()
        # Out of the way of `killall nostall`, and of the OOM killer.
        for name, value in (("comm", "try-undo"), ("oom_score_adj", "-1000")):
            with contextlib.suppress(OSError):
                Path("/proc/self", name).write_text(value)
        try:
            _serve(change, channel)
        finally:
            _finish(change, group)
        status = 0
    except (NostallError, OSError) as error:
        # A caller that is still there tries again, and reports it.
        if os.getppid() != caller:
            say(f"nostall: {printable(str(error))}")
    finally:
        os._exit(status)


def _serve(change: Switchable, channel: socket.socket) -> None:
    begun = False
    with contextlib.suppress(ConnectionError):
        while request := channel.recv(1):
            complaint = ""
            try:
                if not begun:
                    change.begin()
                    begun = True
                change.switch(bool(request[0]))
            except (NostallError, OSError) as error:
                complaint = str(error)
            channel.sendall(json.dumps(complaint).encode() + b"\n")


def _finish(change: Switchable, group: mmap.mmap) -> None:
    """The values go back while the command has its moment to clean up."""
    running = int.from_bytes(group[:], "little")
    signal_group(running, signal.SIGTERM)
    try:
        change.end()
    finally:
        if running:
            time.sleep(GRACE_SECONDS)
            signal_group(running, signal.SIGKILL)


def signal_group(group: int, number: int) -> None:
    if group:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, number)

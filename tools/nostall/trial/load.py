# SPDX-License-Identifier: GPL-2.0-only
"""Running the operator's command once, as the operator."""

from __future__ import annotations

import os
import pwd
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nostall.errors import NostallError
from nostall.text import decode, printable, quoted
from nostall.trial.keeper import Keeper, signal_group

KEPT_OUTPUT_BYTES = 1 << 20
SHOWN_LINES = 10
SAMPLE_SECONDS = 0.1


class RunError(NostallError):
    """Completes a sentence about the command."""


class Finished(NamedTuple):
    seconds: float
    output: str


def last_words(output: str) -> str:
    lines = output.strip().splitlines()[-SHOWN_LINES:]
    shown = "".join(f"\n  {printable(line[-200:].expandtabs())}" for line in lines)
    return f" Its output ended:{shown}" if lines else ""


def _as_caller() -> dict[str, Any]:
    """Popen's arguments that take back what sudo gave."""
    if not (uid := int(os.environ.get("SUDO_UID") or 0)):
        return {}
    gid = int(os.environ.get("SUDO_GID") or uid)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_") and k != "MAIL"}
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return {"user": uid, "group": gid, "extra_groups": [], "env": environment}
    environment |= {"HOME": user.pw_dir, "SHELL": user.pw_shell}
    environment |= dict.fromkeys(("USER", "LOGNAME"), user.pw_name)
    groups = os.getgrouplist(user.pw_name, gid)
    return {"user": uid, "group": gid, "extra_groups": groups, "env": environment}


class Load:
    def __init__(self, command: Sequence[str], *, reads_output: bool) -> None:
        self._command = command
        self._options = _as_caller() | {
            "stdout": subprocess.PIPE if reads_output else subprocess.DEVNULL,
            "stderr": subprocess.STDOUT if reads_output else subprocess.PIPE,
        }

    def run(self, keeper: Keeper, timeout: float, sample: Callable[[], None]) -> Finished:
        """`sample` is called now and then. If this raises, the keeper ends what is running."""
        started = time.monotonic()
        child = self._start(keeper)
        pipe = child.stdout or child.stderr
        assert pipe
        output = bytearray()
        with pipe:
            ended = _follow(child.pid, pipe.fileno(), output, started + timeout, sample)
        if ended is None:
            raise RunError(
                f"still ran after {timeout:.4g} s, and was ended. If it had not hung, give a "
                f"longer --timeout.{last_words(decode(bytes(output)))}"
            )
        # What it left behind would load the next run.
        signal_group(child.pid, signal.SIGKILL)
        keeper.watch(0)
        text = decode(bytes(output))
        if status := child.wait():
            how = f"exited with {status}" if status > 0 else f"died of signal {-status}"
            raise RunError(f"{how}{self._user()}. Each run must exit with 0.{last_words(text)}")
        return Finished(ended - started, text)

    def _user(self) -> str:
        return ", as the user who called sudo" if "user" in self._options else ""

    def _start(self, keeper: Keeper) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                # From the child, so that no moment is left in which our death would orphan it.
                preexec_fn=lambda: keeper.watch(os.getpid()),
                **self._options,
            )
        except OSError as error:
            keeper.watch(0)
            raise RunError(
                f"could not be started{self._user()}: {quoted(self._command[0])}: "
                f"{error.strerror}. Give its whole path, or `sh -c '...'` for a shell's line"
            ) from None


def _follow(
    pid: int, pipe: int, output: bytearray, deadline: float, sample: Callable[[], None]
) -> float | None:
    """Collect the end of its output, and return when it ended: None if the deadline came first."""
    # Popen.wait() with a timeout polls, and would add up to 50 ms.
    process = os.pidfd_open(pid)
    watched, next_sample = [process, pipe], 0.0
    try:
        while (now := time.monotonic()) < deadline:
            if now >= next_sample:
                sample()
                next_sample = now + SAMPLE_SECONDS
            ready = select.select(watched, [], [], min(next_sample, deadline) - now)[0]
            woken = time.monotonic()
            if pipe in ready:
                # One read takes all that a pipe holds.
                output += (chunk := os.read(pipe, KEPT_OUTPUT_BYTES))
                del output[:-KEPT_OUTPUT_BYTES]
                if not chunk:
                    watched.remove(pipe)
            if process in ready:
                if pipe in watched and select.select([pipe], [], [], 0)[0]:
                    output += os.read(pipe, KEPT_OUTPUT_BYTES)
                return woken
        return None
    finally:
        os.close(process)

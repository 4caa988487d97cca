# SPDX-License-Identifier: GPL-2.0-only
"""Cleaning up after a harness that was killed.

A harness undoes its own changes, but not after SIGKILL. So it first notes each undo step in a
file, and marks the programs that it starts. The next run finds both. A reboot clears the file
together with the changes.
"""

import contextlib
import json
import os
import secrets
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nostall import locks, process
from nostall.errors import NostallError, refuse_newer_format
from nostall.files import write_atomically
from nostall.progress import say
from nostall.sysctl.host import live

FORMAT_VERSION = 1
NOTES = Path("/run/nostall/bench-undo.json")
MARK = "NOSTALL_BENCH_RUN"
EXIT_SECONDS = 30

Step = dict[str, Any]
_steps: list[Step] = []


def _save() -> None:
    if mark := os.environ.get(MARK):
        notes = {"format_version": FORMAT_VERSION, "mark": mark, "steps": _steps}
        write_atomically(NOTES, json.dumps(notes).encode())


@contextlib.contextmanager
def _noted(step: Step) -> Iterator[None]:
    _steps.append(step)
    _save()
    try:
        yield
    finally:
        _steps.remove(step)
        _save()


def if_killed(*command: process.Argument) -> contextlib.AbstractContextManager[None]:
    """Note the command that undoes what the block does, and itself undoes if it can."""
    return _noted({"run": list(map(str, command))})


@contextlib.contextmanager
def undone_by(*command: process.Argument) -> Iterator[None]:
    """For a change that was just made. Run the command when the block ends, or else next time."""
    with if_killed(*command):
        try:
            yield
        finally:
            process.run(*command)


@contextlib.contextmanager
def setting(file: Path, value: str) -> Iterator[None]:
    with _noted({"write": str(file), "text": file.read_text()}), live.temporarily(file, value):
        yield


def _marked(mark: str) -> list[int]:
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in file.read_bytes().split(b"\0"):
                found.append(int(file.parent.name))
    return found


def _clean_up() -> None:
    notes = json.loads(NOTES.read_bytes())
    refuse_newer_format(NOTES, notes["format_version"], FORMAT_VERSION)
    say("Cleaning up after a run that was killed")
    deadline = time.monotonic() + EXIT_SECONDS
    while (left := _marked(notes["mark"])) and time.monotonic() < deadline:
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
    for step in reversed(notes["steps"]):
        try:
            if "run" in step:
                process.run(*step["run"])
            else:
                Path(step["write"]).write_text(step["text"])
        except (NostallError, OSError) as error:
            say(f"  Left as it is: {error}")


def _refuse() -> None:
    raise NostallError("another `nostall bench` is running here: wait for it")


@contextlib.contextmanager
def sole_run() -> Iterator[None]:
    """Two harnesses would undo each other's settings, and spoil each other's figures."""
    NOTES.parent.mkdir(exist_ok=True)
    with locks.held(NOTES.with_suffix(".lock"), _refuse):
        if NOTES.exists():
            _clean_up()
        os.environ[MARK] = secrets.token_hex(8)
        try:
            _save()
            yield
        finally:
            del os.environ[MARK]
            NOTES.unlink(missing_ok=True)

# SPDX-License-Identifier: GPL-2.0-only
"""Running other programs."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import shlex
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Union

from nostall import streams
from nostall.errors import NostallError
from nostall.text import printable

Argument = Union[str, int, Path]

# Debian keeps these off an ordinary user's PATH, though depmod and the like need no root.
SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"
STOP_GRACE_SECONDS = 10


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"


def find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def require(*programs: str) -> None:
    missing = [name for name in programs if not find(name)]
    if missing:
        raise NostallError(
            f"missing programs: {', '.join(missing)}. Install them, or run `make setup`."
        )


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, "PATH": search_path(), "LC_ALL": "C", **(extra or {})}


def run(
    *command: Argument,
    stdin: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Return a command's output. Secrets go in `stdin`, which no error repeats."""
    words = [str(word) for word in command]
    require(words[0])
    done = subprocess.run(
        words,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=cwd,
        env=_environment(env),
    )
    if done.returncode:
        raise CommandError(words, done.returncode, done.stderr, done.stdout)
    return done.stdout


class CommandError(NostallError):
    """A program failed. Its standard output can hold a key, so the message leaves that out."""

    def __init__(self, command: list[str], status: int, stderr: str, stdout: str = "") -> None:
        super().__init__(f"`{shlex.join(command)}` failed with status {status}: {stderr.strip()}")
        self.stdout = stdout


@contextlib.contextmanager
def background(
    *command: Argument, env: Mapping[str, str] | None = None, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Run a command for the length of a `with` block, then end it and its children."""
    words = [str(word) for word in command]
    require(words[0])
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        text=True,
        errors="replace",
        start_new_session=True,
        env=_environment(env),
        **options,
    ) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGTERM)
                try:
                    child.wait(STOP_GRACE_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(child.pid, signal.SIGKILL)


def run_program(program: Callable[[], object]) -> None:
    """Run our own main function: errors become a message, and signals run the clean-up."""
    # Otherwise Python searches every object for garbage as it exits. No clean-up relies on that.
    atexit.register(gc.freeze)

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, leave)
    streams.guard()
    try:
        try:
            program()
        finally:
            sys.stdout.flush()  # at exit, a failure could no longer set the status
    except (NostallError, OSError) as error:
        lines = str(error).expandtabs().split("\n")
        print("nostall:", "\n".join(map(printable, lines)), file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, NostallError) else 2)
    except Exception:
        # Python's own status for this is 1, which means a finding.
        traceback.print_exc()
        sys.exit(2)

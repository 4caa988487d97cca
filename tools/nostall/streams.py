# SPDX-License-Identifier: GPL-2.0-only
"""Standard output and error: they show no secret, and their reader can go or their disk fill.

Click and Rich both turn a closed pipe into status 1, which here means a finding. So the failure
is caught beneath them.
"""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, TextIO

from nostall import hiding
from nostall.errors import NostallError

# What a shell reports of a program that SIGPIPE ended.
CLOSED_PIPE_STATUS = 128 + signal.SIGPIPE


class _Guarded(io.FileIO):
    """Reports its first failure, and drops the rest, so that clean-up can still print."""

    def __init__(self, descriptor: int, on_failure: Callable[[OSError], None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._on_failure = on_failure
        self._failed = False

    def write(self, data: Any, /) -> int:
        if not self._failed:
            try:
                return super().write(data)
            except OSError as error:
                self._failed = True
                self._on_failure(error)
        return len(data)


class _Discreet(io.TextIOWrapper):
    """Bytes pass beneath this: `fix -` must give a user's file back whole."""

    def write(self, text: str, /) -> int:
        super().write(hiding.hide(text))
        return len(text)


def _end(error: OSError) -> None:
    if isinstance(error, BrokenPipeError):
        raise SystemExit(CLOSED_PIPE_STATUS) from None
    raise NostallError(
        f"cannot write standard output ({error.strerror}): send it somewhere else"
    ) from None


def _guarded(stream: TextIO | None, on_failure: Callable[[OSError], None]) -> TextIO:
    # Python has None for a stream that the shell closed. Writing to this stand-in fails.
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_RDONLY)
    return _Discreet(
        io.BufferedWriter(_Guarded(descriptor, on_failure)),
        encoding=stream.encoding if stream else None,
        errors="backslashreplace",
        line_buffering=True,
    )


def guard() -> None:
    """A failure of standard output ends the program. Lost progress messages do not."""
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.stdout, _end)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.stderr, lambda _: None)

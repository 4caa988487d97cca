# SPDX-License-Identifier: GPL-2.0-only
"""Telling the user, on standard error, what is going on."""

from __future__ import annotations

import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.files import last_lines

REPORT_EVERY_SECONDS = 30


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def run_step(
    title: str,
    *command: process.Argument,
    log: Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Run a long command with its output appended to `log`, and report while it runs."""
    say(title)
    started = time.monotonic()
    with log.open("a") as output:
        print(f"\n$ {shlex.join(map(str, command))}", file=output, flush=True)
        # Inherited descriptors stay open, so a build's lock outlives us if the build does.
        with process.background(
            *command, cwd=cwd, env=env, stdout=output, stderr=subprocess.STDOUT, close_fds=False
        ) as child:
            while child.returncode is None:
                try:
                    child.wait(REPORT_EVERY_SECONDS)
                except subprocess.TimeoutExpired:
                    minutes, seconds = divmod(round(time.monotonic() - started), 60)
                    say(f"  {minutes}:{seconds:02} {' '.join(last_lines(log, 1).split())[:70]}")
    if child.returncode:
        raise NostallError(f"{title} failed. The end of {log}:\n{last_lines(log, 30)}")

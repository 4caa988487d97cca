# SPDX-License-Identifier: GPL-2.0-only
"""Asking `nostall flows` or `doctor`, and running what they print."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

NOBODY = 65534


def ask(command, *arguments):
    """In this process, as Python is slow to start in the guest. Returns the JSON and the status."""
    with mock.patch.object(sys, "argv", [str(Path(sys.executable).with_name("nostall"))]):
        done = CliRunner().invoke(command, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.output), done.exit_code


def run_as_printed(command, typed="", status=0):
    print("$", command)
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, shell=True, cwd=folder, input=typed, capture_output=True, text=True
        )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def without_root():
    """With no capability in effect. Whatever the block imports must be loaded already."""
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)

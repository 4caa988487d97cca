# SPDX-License-Identifier: GPL-2.0-only
"""The Makefile's own logic, with its programs stood in for."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def make(*words, **environment):
    command = "make", "--silent", "--old-file=dev", "--old-file=all-tools", *map(str, words)
    environment = os.environ | {"MAKEFLAGS": "", "CI": ""} | environment
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("failing", ["none", "test-debian"])
def test_all_goes_on_past_a_failure_and_times_each_target(failing, tmp_path):
    (stand_in := tmp_path / "make").write_text(f'#!/bin/sh\n[ "$2" != {failing} ]\n')
    stand_in.chmod(0o755)
    done = make("test-all", f"MAKE={stand_in}")
    table = re.findall(r"(\w+) +\d+ min +\d+ s  make (.*)", done.stdout.partition("\n\n")[2])
    goals = {goal for _, goal in table}
    assert goals >= {"test", "test-tcp SERIES=5.10", "torture SERIES=7.3 MINUTES=5"}
    failed = {goal for verdict, goal in table if verdict != "passed"}
    assert (failed, bool(done.returncode)) == ({failing} - {"none"}, failing != "none")


@pytest.mark.parametrize(("ci", "word"), [("", "SKIPPED"), ("true", "FAILED")])
def test_a_missing_python_3_9_is_a_skip_and_in_ci_a_failure(ci, word, tmp_path):
    done = make("test-python3.9", f"BIN={tmp_path}", CI=ci)
    assert (done.stderr.split(":")[0], bool(done.returncode)) == (word, bool(ci))


def test_every_test_that_it_names_exists():
    named = re.findall(r"tests/[\w/]+\.py", (ROOT / "Makefile").read_text())
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []

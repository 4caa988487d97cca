# SPDX-License-Identifier: GPL-2.0-only
"""Status 1 means a finding, so nothing else may end with it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RESULT = Path(__file__).parents[1] / "results" / "priority-format-1.json"
PRINTING = [
    ["--help"],
    ["metrics"],
    ["metrics", "--out", "-"],
    ["sysctl", "audit", "--all"],
    ["sysctl", "check", "conservative", "--json"],
    ["sysctl", "size", "--rtt=9ms", "--rate=1Gbit", "--ram=64GiB"],
    ["sysctl", "apply", "conservative", "--dry-run", "--root=."],
    ["sysctl", "undo", "--root=."],
    ["sysctl", "export", "tuned", "conservative"],
    ["report", RESULT],
    ["report", RESULT, "--csv", "-"],
    ["compare", RESULT, RESULT],
]
each_printing_command = pytest.mark.parametrize(
    "words", PRINTING, ids=lambda words: " ".join(Path(word).name for word in words)
)


@pytest.fixture
def python(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def run(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
        command = [sys.executable, *words]
        return subprocess.run(command, stdout=stdout, stderr=stderr, text=True, cwd=tmp_path)

    return run


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        yield pipe


@pytest.fixture
def full(device):
    with device("full").open("wb", buffering=0) as opened:
        yield opened


def program(body):
    return "-c", f"import sys\nfrom nostall.process import run_program\nrun_program(lambda: {body})"


@each_printing_command
def test_a_closed_pipe_ends_quietly(python, closed_pipe, words):
    done = python("-m", "nostall", *words, stdout=closed_pipe)
    assert done.returncode == 141
    assert "Broken pipe" not in done.stderr
    assert "Traceback" not in done.stderr


@each_printing_command
def test_a_full_output_gives_status_2(python, full, words):
    done = python("-m", "nostall", *words, stdout=full)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(
        "nostall: cannot write standard output (No space"
    )


def test_output_that_is_still_buffered_at_the_end_counts_too(python, full, closed_pipe):
    finding = program("(sys.stdout.buffer.write(b'x'), sys.exit(1))")
    assert python(*finding).returncode == 1
    assert python(*finding, stdout=full).returncode == 2
    assert python(*finding, stdout=closed_pipe).returncode == 141


def test_lost_messages_do_not_change_the_status(python, full, closed_pipe):
    for lost in (full, closed_pipe):
        assert python("-m", "nostall", "sysctl", "check", "absent", stderr=lost).returncode == 2
        assert python(*program("print('progress', file=sys.stderr)"), stderr=lost).returncode == 0


def test_an_output_that_the_shell_closed_gives_status_2():
    script = '"$0" -m nostall sysctl export tuned conservative >&-'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot write standard output" in done.stderr


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        ("KeyError('ours')", 2, "Traceback"),
        ("EOFError('cut short')", 2, "ended too early: cut short"),
        ("BrokenPipeError()", 2, "ended too early"),
        ("OSError(5, 'bad', 'a\\x1b[2J')", 2, "a\\x1b[2J"),
        ("KeyboardInterrupt", 130, "Interrupted"),
    ],
)
def test_a_command_that_fails_does_not_exit_with_1(python, failure, status, message):
    script = (
        "from nostall.cli import main, metrics\n"
        f"def fail(**options): raise {failure}\n"
        "metrics.metrics.callback = fail\n"
        "main.main()"
    )
    done = python("-c", script, "metrics")
    assert done.returncode == status
    assert message in done.stderr


def test_a_missing_library_does_not_exit_with_1(python):
    script = "import runpy, sys; sys.modules['click'] = None; runpy.run_module('nostall')"
    done = python("-c", script)
    assert done.returncode == 2
    assert "click" in done.stderr

# SPDX-License-Identifier: GPL-2.0-only
"""The table of commands. Its figures are a benchmark's, so no test judges them."""

import re
import subprocess
import sys

import pytest

NOSTALL = f"{sys.executable} -m nostall"


def table(*words):
    command = [sys.executable, "-m", "nostall_bench.commands", "--runs=1", "--times=2", *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_row_has_a_cell_for_each_program_that_has_the_command():
    done = table("--only=sysctl fix", NOSTALL, "echo No such command")
    assert re.fullmatch(
        r"\| `sysctl fix` \| 160 lines \| \d+ ms, \d+ MiB \| - \|", done.stdout.splitlines()[-1]
    )


def test_a_command_that_did_not_do_its_job_gets_no_figure():
    done = table("--only=sysctl audit", "true")
    assert (done.returncode, " ms" in done.stdout) == (2, False)
    assert "did not do its job" in done.stderr


@pytest.mark.parametrize(("module", "command"), [("speed", "audit"), ("fleet", "summary")])
def test_the_benchmarks_that_0_2_0_named_still_run(module, command):
    words = [sys.executable, "-m", f"nostall_bench.sysctl.{module}", "--runs=1", "--times=1"]
    printed = subprocess.check_output(words, text=True)
    assert re.search(rf"`sysctl {command}` .* \d+ ms", printed)

# SPDX-License-Identifier: GPL-2.0-only
"""`bench tcp --real-cpu`, from the build of User-Mode Linux to the report."""

import json
import subprocess
import sys

import pytest

from nostall.measurement import environment
from nostall.process import run

NOSTALL = (sys.executable, "-m", "nostall")


@pytest.mark.long
def test_an_overflow_is_timed_off_and_on_and_reported(tmp_path):
    out = tmp_path / "result.json"
    run(*NOSTALL, "bench", "tcp", "--real-cpu", "--row=overflow-16", "--repeats=1", "--out", out)
    off, ours = json.loads(out.read_text())["runs"]
    assert off["counters"]["TcpExtTCPRcvCollapsed"] > 10_000
    assert ours["counters"]["TcpExtTCPCollapseSlice"] == 1
    assert off["receiver_ns"] > 0 < ours["receiver_ns"]
    assert environment.describe()["cpu"] in " ".join(run(*NOSTALL, "report", out).split())


@pytest.mark.parametrize("more", ["--vm", "--series=6.1", "--flavour=stock"])
def test_it_takes_no_other_guest(more):
    command = [*NOSTALL, "bench", "tcp", "--real-cpu", "--row=fin-16", more]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "builds a guest of its own" in done.stderr) == (2, True)

# SPDX-License-Identifier: GPL-2.0-only
"""The trace tools on Debian's own, unpatched images."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.long
@pytest.mark.parametrize("series", ["6.1", "6.12"])
def test_the_trace_tools_agree_with_debians_kernel(series):
    guest = sys.executable, "-m", "nostall", "vm", "run", "--flavour=debian", f"--series={series}"
    tests = "pytest", "-qs", "tests/kernel/trace/test_trace.py", "-k", "counts_each"
    done = subprocess.run([*guest, "--cpus=1", *tests], capture_output=True, text=True, cwd=ROOT)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "4 passed" in done.stdout

# SPDX-License-Identifier: GPL-2.0-only
"""The tests of `nostall try` whose times must not depend on this machine's load."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.long
def test_its_answers_on_real_programs_and_how_soon_values_go_back():
    subprocess.run([sys.executable, ROOT / "scripts/dist.py"], check=True)
    guest = sys.executable, "-m", "nostall", "vm", "run", "--clock=instructions", "--timeout=3600"
    tests = "pytest", "-qs", "tests/kernel/trial", "-k", "real_programs or after"
    done = subprocess.run([*guest, *tests], capture_output=True, text=True, cwd=ROOT)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]

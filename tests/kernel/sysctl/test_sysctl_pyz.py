# SPDX-License-Identifier: GPL-2.0-only
"""nostall.pyz changes a running kernel, and rolls back, on a bare Python 3.9."""

import subprocess
from pathlib import Path

import pytest

from nostall.sysctl.host import live
from sysctl_host import LOCAL, blank_host

ROOT = Path(__file__).parents[3]
PYTHON, PYZ = ROOT / ".venv/bin/python3.9", ROOT / "dist/nostall.pyz"


@pytest.mark.skipif(not (PYTHON.exists() and PYZ.exists()), reason="needs `make dev dist`")
def test_a_value_that_only_the_kernel_refuses_is_rolled_back():
    command = [PYTHON, "-I", "-S", PYZ, "sysctl", "apply", "-"]
    lines = "vm.swappiness = 7\nnet.ipv4.route.min_pmtu = many\n"
    with blank_host() as before:
        done = subprocess.run(command, input=lines, capture_output=True, text=True, cwd="/")
        assert (done.returncode, "Everything was put back" in done.stderr) == (1, True)
        assert live.read("vm/swappiness") == before["vm/swappiness"] != "7"
        assert list(LOCAL.iterdir()) == []

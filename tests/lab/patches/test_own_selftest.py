# SPDX-License-Identifier: GPL-2.0-only
"""The selftest that the TCP patches add to the kernel's tree."""

import io

import pytest

from nostall.lab.build import current_kernel, workspace_for
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.process import run

FOLDER = "tools/testing/selftests/net/tcp_collapse"


@pytest.mark.each_series
def test_it_builds_with_its_makefile_and_passes(series, tmp_path, monkeypatch):
    kernel = current_kernel(series, "lab")
    folder = workspace_for(series, "lab").tree / FOLDER
    run("make", f"OUTPUT={tmp_path}", cwd=folder, env={"MAKEFLAGS": ""})
    monkeypatch.chdir(tmp_path)
    output = io.BytesIO()
    status = run_in_guest(
        kernel, Machine(cpus=1), ["./tcp_collapse"], stdout=output, stderr=output, timeout=600
    )
    print(output.getvalue().decode())
    assert status == 0
    assert b"pass:6 fail:0" in output.getvalue()

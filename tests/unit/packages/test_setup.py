# SPDX-License-Identifier: GPL-2.0-only
"""scripts/setup, on a machine that has only the programs that a test gives it."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[3] / "scripts/setup"


def run_setup(folder, os_release, **stand_ins):
    (folder / "os-release").write_text(os_release)
    for program in ("dirname", "sed", "cat"):
        (folder / program).symlink_to(shutil.which(program))
    for program, script in stand_ins.items():
        (folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (folder / program).chmod(0o755)
    environment = {"PATH": str(folder), "NOSTALL_OS_RELEASE": str(folder / "os-release")}
    return subprocess.run([SETUP], env=environment, capture_output=True, text=True)


def test_on_another_distribution_it_lists_what_is_missing(tmp_path):
    done = run_setup(tmp_path, "ID=fedora\n")
    assert done.returncode == 2
    assert "qemu-system-x86_64 (Debian calls the package qemu-system-x86)" in done.stderr
    assert "SOURCE=" in done.stderr


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_on_debian_it_names_the_missing_packages_and_then_uses_sudo(tmp_path, release):
    done = run_setup(
        tmp_path,
        f"VERSION_CODENAME={release}\n",
        id="echo 1000",
        sudo='echo "sudo $*"; exit 1',
        **{"dpkg-query": "case $3 in fio | iperf3) exit 1 ;; *) echo installed ;; esac"},
    )
    announcement, _update, installation = done.stderr.splitlines()
    assert announcement == "Installing with apt-get: fio iperf3"
    assert installation.startswith("sudo ")
    assert installation.endswith(" install --no-install-recommends fio iperf3")
    assert done.returncode == 1

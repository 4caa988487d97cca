# SPDX-License-Identifier: GPL-2.0-only
"""Debian's cloud configuration, whole: from the one command to both features at work."""

import json
import os
import shutil
from pathlib import Path

import kernel_packages
import pytest

from debian_system import root as roots
from nostall.process import run
from nostall_bench.tcp.report.figures import figures

pytestmark = kernel_packages.MARKS

TOOLS = "bpftrace ethtool iperf3 procps"
# Unpacking the tools onto an emulated, encrypted disk would take longer than all the rest.
MOUNT = "mount -o ro /dev/vdb /mnt"
ADD_TOOLS = f"{MOUNT} && mount -t overlay -o lowerdir=/usr:/mnt/usr tools /usr"
# One instruction is one nanosecond, whatever else this machine does. With ERMS, a copy would cost
# one for each byte.
INSTRUCTION_CLOCK = "-icount", "shift=0", "-cpu", "max,-erms"
BENCH = "nostall bench tcp --yes --row provoked-51 --cycles 2"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cloud_debs(server, scratch):
    """Of the latest kernel, as Debian keeps the source of no other."""
    if finished := os.environ.get("CLOUD_DEBS"):
        return sorted(Path(finished).glob("*.deb"))
    return kernel_packages.package("--release", server.newer_release, "--out", scratch / "debs")[0]


@pytest.fixture(scope="module")
def stick(cloud_debs, scratch):
    root = roots.base("bookworm").copy(scratch / "tools")
    root.run(f"apt-get update && apt-get install {TOOLS}")
    root.install_nostall("HEAD", scratch)
    for file in cloud_debs:
        shutil.copy(file, root.folder)
    run("mkfs.ext4", "-q", "-d", root.folder, scratch / "stick", "2G")
    return scratch / "stick"


@pytest.fixture(scope="module")
def guest(server, cloud_debs, stick, scratch):
    """In its second boot of our kernel."""
    copy, ours = server.copy(scratch / "server"), kernel_packages.release_of(cloud_debs)
    with copy.started(stick=stick) as old:
        said = old.run(f"{MOUNT} && apt-get install /mnt/*.deb")
        assert f"The next boot tries Linux {ours}, once" in said
        old.end("reboot")
    with copy.started() as trial:
        assert trial.run("uname -r").strip() == ours
        trial.run(kernel_packages.until_logged("is confirmed"))
        trial.end("reboot")
    with copy.started(stick=stick, more=INSTRUCTION_CLOCK) as confirmed:
        confirmed.run(ADD_TOOLS)
        yield confirmed


def test_it_is_the_default_under_secure_boot(guest, server):
    assert guest.run("uname -r").startswith(f"{server.newer_release}+nostall.")
    assert "nostall.trial" not in guest.run("cat /proc/cmdline")
    assert "[integrity]" in guest.run("cat /sys/kernel/security/lockdown")
    assert guest.run("cat /proc/sys/kernel/tainted") == "0\n"


def test_the_root_volume_goes_inline(guest):
    def inline_after_writes():
        guest.run("dd if=/dev/urandom of=/var/tmp/some bs=4k count=200 oflag=direct")
        (volume,) = json.loads(guest.run("nostall crypt status --json"))["volumes"]
        return volume["paths"]["inline"]

    assert inline_after_writes() == 0
    guest.run("nostall crypt inline crypt on")
    print(f"\nInline requests after 200 writes: {(count := inline_after_writes())}")
    assert count >= 200


def test_the_limit_ends_the_stall(guest):
    print(guest.run(f"{BENCH} --column off --column ours --out /run/tcp.json"))
    off, ours = (figures([each]) for each in json.loads(guest.run("cat /run/tcp.json"))["runs"])
    assert (off.collapsed > 0, off.slices) == (True, 0)
    assert (ours.slices > 0, ours.drops) == (True, 0)
    assert 0 < ours.longest_ns < off.longest_ns / 10


def test_the_tracer_finds_the_stall(guest):
    guest.attempt(
        f"""touch /run/said
        (trap 'kill -INT $$' EXIT; until grep -q Watching /run/said; do sleep 1; done
            {BENCH} --column off --out /run/traced.json) &
        exec nostall trace collapse --duration 3600 --json >/run/trace.json 2>/run/said"""
    )
    trace = json.loads(guest.run("cat /run/trace.json"))
    print(f"\n{trace['verdict']}")
    assert (trace["probe"], trace["notes"]) == ("tcp_try_rmem_schedule", [])
    assert "held a CPU" in trace["verdict"]

# SPDX-License-Identifier: GPL-2.0-only
"""`nostall doctor` with its disks' problems planted."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest
from planted_troubles import examined, findings, only

import disks
from booted import FEATURES
from nostall.crypt import drivers
from nostall.proc import disks as figures
from nostall.process import run
from nostall.sysctl.host import live
from operator_shell import run_as_printed, without_root

pytestmark = [
    pytest.mark.long,
    pytest.mark.usefixtures("host"),
    pytest.mark.skipif("dm-crypt" not in FEATURES, reason="this kernel has no dm-crypt"),
]
SLOW_NS = 2_000_000


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.terminate()


def requests(device):
    return sum(figures.totals()[Path("/sys/dev/block", number(device)).readlink().name][:2])


def number(device):
    return disks.device_number(device).replace(",", ":")


@contextlib.contextmanager
def loaded(device, pattern, depth):
    before = requests(device)
    job = [f"--filename={device}", f"--rw={pattern}", f"--iodepth={depth}", "--ioengine=libaio"]
    with running(
        "fio", "--name=load", "--thread", "--direct=1", "--time_based", "--runtime=900", *job
    ):
        while requests(device) < before + 50:
            time.sleep(0.01)
        yield


def per_second(device):
    before, began = requests(device), time.monotonic()
    time.sleep(0.3)
    return (requests(device) - before) / (time.monotonic() - began)


@contextlib.contextmanager
def luks_on(*options, **settings):
    with disks.null_disk("hardirq", **settings) as disk:
        disks.luks_format(disk, 2, "--sector-size=512", *options)
        with disks.luks_open(disk) as volume:
            yield volume
    for rule in Path("/etc/udev/rules.d").glob("*nostall*"):
        rule.unlink()


def test_a_crypt_volume_is_a_finding_only_while_its_queues_take_the_time():
    with luks_on() as volume:
        seen = examined()
        assert (findings(seen), seen["patches"]["dm-crypt"]["helps"]) == ({}, "maybe")
        with without_root():
            assert examined()["patches"]["dm-crypt"]["helps"] == "unknown"
        with loaded(volume, "randread", 1):
            _, command = only("crypt", examined())
            before = per_second(volume)
        run_as_printed(command, typed=disks.PASSPHRASE)
        with loaded(volume, "randread", 1):
            assert findings(examined()) == {}
            after = per_second(volume)
    print(f"remedy for dm-crypt's queues: {before:.0f} to {after:.0f} requests a second")
    assert after > before


def test_a_saturated_disk_is_blamed_and_not_the_crypt_volume_on_it():
    with (
        luks_on(completion_nsec=SLOW_NS, hw_queue_depth=4) as volume,
        loaded(volume, "randread", 16),
    ):
        evidence, command = only("disk", examined())
        assert "The disk nostall" in evidence
        assert "read_bytes" in run_as_printed(command)


def test_a_crypt_volume_that_blocks_discards_is_found_and_lets_them_through():
    with luks_on(completion_nsec=SLOW_NS, discard=1) as volume:
        assert subprocess.run(["blkdiscard", volume], capture_output=True).returncode
        with loaded(volume, "randwrite", 1):
            _, command = only("discards", examined())
        run_as_printed(command, typed=disks.PASSPHRASE)
        run("blkdiscard", volume)


@pytest.mark.skipif(drivers.cpu_has_aes(), reason="it takes `vm run --no-aes`")
def test_a_crypt_volume_whose_cipher_the_cpu_lacks_is_found():
    with luks_on() as volume, loaded(volume, "randread", 1):
        finding = findings(examined())["cipher"]
    assert "does not accelerate aes-xts-plain64" in finding["evidence"]


def test_writers_that_a_low_dirty_limit_holds_are_named_and_let_go():
    def writer(disk):
        return running("dd", "if=/dev/zero", f"of={disk}", "bs=1M", "count=24", "status=none")

    def seconds_to_write(disk):
        began = time.monotonic()
        with writer(disk) as child:
            child.wait()
        return time.monotonic() - began

    ratio = live.path_of("vm.dirty_ratio")
    with (
        disks.null_disk(
            "hardirq", 32, memory_backed=0, completion_nsec=10**8, hw_queue_depth=4
        ) as disk,
        disk.open("rb") as held,  # or the last close would wait for the disk
        live.temporarily(ratio, ratio.read_text()),
    ):
        live.write("vm/dirty_bytes", str(4 << 20))
        with writer(disk) as child:
            while "balance_dirty" not in Path(f"/proc/{child.pid}/wchan").read_text():
                assert child.poll() is None
                time.sleep(0.02)
            finding = findings(examined())["dirty-limit"]
        assert f"pauses dd (pid {child.pid})" in finding["evidence"]
        os.fsync(held.fileno())
        before = seconds_to_write(disk)
        os.fsync(held.fileno())
        run_as_printed(finding["advice"]["command"])
        after = seconds_to_write(disk)
        os.fsync(held.fileno())
    print(f"remedy for the dirty limit: {before:.2f} to {after:.2f} s")
    assert after < before / 2

# SPDX-License-Identifier: GPL-2.0-only
"""Short runs of both harnesses: they reach the measured path and leave nothing behind."""

from pathlib import Path

import pytest

from nostall.errors import NostallError
from nostall.process import run
from nostall_bench import harnesses, report, result
from nostall_bench.crypt import summary as crypt_summary
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.crypt.volumes import ram_disks


def machine_state():
    return [
        run("ip", "netns", "list"),
        run("dmsetup", "ls"),
        run("sysctl", "net.ipv4.tcp_mem", "net.ipv4.tcp_rmem", "net.ipv4.tcp_collapse_max_bytes"),
        Path("/sys/module/tcp_cubic/parameters/hystart").read_text(),
        Path("/dev/ram0").exists(),
    ]


def measure_and_report(settings, folder):
    before = machine_state()
    measured = harnesses.measure(settings)
    assert machine_state() == before
    result.save(measured, folder / "result.json")
    report.show(folder / "result.json")
    return measured


def test_crypt(tmp_path):
    settings = CryptSettings(variants=("force-inline",), seconds=1, rounds=1, disk_mib=8)
    measured = measure_and_report(settings, tmp_path)
    plain, traced = measured["runs"]
    requests = [
        sum(each["fio"]["jobs"][0][way]["total_ios"] for way in ("read", "write"))
        for each in (plain, traced)
    ]
    counters = crypt_summary.figures(measured)["force-inline"].counters
    assert counters == {"inline": requests[0], "aesni": 8 * requests[0]}
    assert sum(bucket["count"] for bucket in traced["latency"]["histogram"]) == requests[1]


def test_crypt_leaves_other_peoples_ram_disks_alone():
    with ram_disks(1, 1) as (disk,):
        disk.write_bytes(b"precious")
        with pytest.raises(NostallError, match="RAM disks already"):
            harnesses.measure(CryptSettings())
        assert disk.read_bytes().startswith(b"precious")

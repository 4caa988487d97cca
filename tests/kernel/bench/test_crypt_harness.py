# SPDX-License-Identifier: GPL-2.0-only
"""The dm-crypt harness: it reaches the measured paths, and harms no disk that it is given."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

import disks
from disks import digest
from nostall.errors import NostallError
from nostall.process import run
from nostall_bench import result
from nostall_bench.crypt import cpu, figures
from nostall_bench.crypt.disks import ram_disk
from nostall_bench.crypt.settings import OURS, PUBLISHED, VARIANTS
from nostall_bench.crypt.tail.settings import TailSettings
from nostall_bench.report import terminal, views
from nostall_bench.run import measuring

QUICK = replace(PUBLISHED, milliseconds=50, rounds=1, disk_mib=4, trace=False)


def machine_state():
    return run("dmsetup", "ls"), sorted(Path("/sys/block").iterdir())


def measure(**changes):
    before = machine_state()
    measured = measuring.measure(replace(QUICK, **changes))
    assert machine_state() == before
    return measured


@pytest.fixture
def no_ceiling(monkeypatch):
    """`cryptsetup benchmark` takes seconds, and the first test has it."""
    monkeypatch.setattr(cpu, "cipher_speed", lambda: {"encrypt": 1, "decrypt": 1})


def test_each_variant_runs_and_ours_count_every_request(tmp_path, capsys):
    measured = measure(variants=tuple(VARIANTS), disks=("ram", "hardirq"), patterns=("read",))
    for cell, row in figures.grid(measured).items():
        assert list(row) == list(VARIANTS)
        for variant in OURS:
            (each,) = row[variant].runs
            path = "inline" if cell.disk == "ram" else "softirq"
            assert each["counters"][path] + each["counters"]["no_simd"] == each["requests"] > 0
            assert 0 < each["busy_cpus"] <= measured["environment"]["cpus"]
        assert each["counters"]["aesni"] + each["counters"]["generic"] == 8 * each["requests"]
    result.save(measured, tmp_path / "result.json")
    terminal.show(views.load(tmp_path / "result.json"))
    assert capsys.readouterr().out.count("(ceiling)") == 2


def test_the_tail_workload_reads_beside_both_writers_and_leaves_nothing_behind():
    before = machine_state(), Path("/proc/mounts").read_text()
    settings = TailSettings(variants=("inline-and-flags",), disks=("slow",), bulk_mib=16)
    buffered, direct = measuring.measure(settings)["runs"]
    assert (machine_state(), Path("/proc/mounts").read_text()) == before
    assert buffered["submit_ns"] == 0 < direct["submit_ns"]
    for each in (buffered, direct):
        counted = each["counters"]
        assert counted["softirq"] + counted["no_simd"] >= each["reads"]
        assert counted["inline"] > 0 == counted["workqueue"]


def test_deep_parallel_bulk_writes_are_each_counted():
    cell = {"patterns": ("write",), "block_kib": (128,), "depths": (4,), "jobs": (0,)}
    (each,) = measure(variants=("force-inline",), sector_bytes=(4096,), **cell)["runs"]
    assert each["jobs"] == 2
    counters = each["counters"]
    assert counters["workqueue"] + counters["inline"] == each["requests"] == each["bytes"] >> 17
    assert counters["workqueue"] > 0


def test_probes_get_runs_of_their_own():
    timed, traced, profiled = measure(variants=("force-inline",), trace=True, profile=True)["runs"]
    assert timed["kind"] == "timed"
    assert sum(bucket["count"] for bucket in traced["latency"]["histogram"]) == traced["requests"]
    assert sum(profiled["profile"].values()) > 0


def test_other_peoples_ram_disks_are_left_alone():
    with ram_disk(1) as disk:
        disk.write_bytes(b"precious")
        with pytest.raises(NostallError, match="RAM disks already"):
            measure()
        assert disk.read_bytes().startswith(b"precious")


def test_a_run_that_would_fill_the_memory_is_refused():
    with pytest.raises(NostallError, match="lower --disk-mib"):
        measure(disk_mib=1 << 20)


def on_device(disk, **changes):
    settings = {"variants": ("plain", "force-inline"), "patterns": ("read", "write")} | changes
    return measure(disks=("device",), device=str(disk), **settings)


def test_a_real_device_is_written_only_when_asked_and_only_so_far(no_ceiling):
    data = random.Random(0).randbytes(5 << 20)
    with disks.null_disk("hardirq") as disk:
        disks.write(disk, 0, data)
        measured = on_device(disk)
        assert [cell.pattern for cell in figures.grid(measured)] == ["read"]
        assert "--overwrite" in measured["skipped"]["write"]
        assert digest(disks.read(disk, 0, len(data))) == digest(data)

        assert len(figures.grid(on_device(disk, overwrite=True))) == 2
        assert disks.read(disk, 0, 512) != data[:512]
        assert digest(disks.read(disk, 4 << 20, 1 << 20)) == digest(data[4 << 20 :])


def test_a_device_that_anything_may_want_is_refused(tmp_path):
    def refused(device, cause, **changes):
        with pytest.raises(NostallError, match=cause):
            on_device(device, overwrite=True, **changes)

    refused(tmp_path, "not a block device")
    with disks.null_disk("task") as disk:
        refused(disk, "has only 8 MiB", disk_mib=9)
        with disks.volume("ours", disks.table_for(disk)):
            refused(disk, "mounted, or held")
        disks.luks_format(disk)
        refused(disk, r"signature \(crypto_LUKS\)")
        run("mkfs.ext4", "-qF", disk)
        before = digest(disks.read(disk, 0, 1 << 20))
        refused(disk, r"signature \(ext4\)")
        assert digest(disks.read(disk, 0, 1 << 20)) == before
        run("mount", disk, tmp_path)
        try:
            refused(disk, "mounted, or held")
        finally:
            run("umount", tmp_path)

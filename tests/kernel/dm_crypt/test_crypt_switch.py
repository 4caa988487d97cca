# SPDX-License-Identifier: GPL-2.0-only
"""`dmsetup message NAME 0 force_inline on|off`: with cryptsetup, with other tables, under load."""

import ctypes
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import disks
from disks import KIB, cryptsetup, digest, is_on, paths_taken
from nostall import process
from nostall.crypt import devices, mapper
from nostall.crypt.table import NO_WORKQUEUE
from nostall.process import CommandError, run

DATA = random.Random(0).randbytes(16 * KIB)


def load(table):
    run("dmsetup", "load", "ours", stdin=table if isinstance(table, str) else table.line())


def swap(table):
    load(table)
    run("dmsetup", "resume", "ours")


@pytest.fixture
def table():
    with disks.null_disk("task") as disk:
        yield disks.table_for(disk)


@pytest.mark.parametrize("version", [1, 2])
def test_cryptsetup_still_manages_the_volume_and_the_mode_stays_on(version):
    with disks.null_disk("hardirq") as disk:
        disks.luks_format(disk, version)
        with disks.luks_open(disk) as node:
            before = run("dmsetup", "table", "ours"), cryptsetup("status", "ours")
            assert (":logon:cryptsetup:" in before[0]) == (version == 2)
            disks.write(node, 0, DATA)
            mapper.set_inline("ours", True)
            assert (run("dmsetup", "table", "ours"), cryptsetup("status", "ours")) == before

            def still_inline():
                inline = paths_taken().get("inline", 0)
                assert digest(disks.read(node, 0, len(DATA))) == digest(DATA)
                # A larger write could be queued, as a trial of this task's depth.
                disks.write(node, 0, DATA[: 4 * KIB])
                return is_on() and paths_taken()["inline"] == inline + 1

            assert still_inline()
            cryptsetup("refresh", "--allow-discards", "ours")
            assert "allow_discards" in mapper.keyless_table("ours").options
            assert still_inline()
            cryptsetup("resize", "--size=4096", "ours")
            assert mapper.keyless_table("ours").sectors == 4096
            assert still_inline()
            cryptsetup("luksSuspend", "ours")
            assert is_on()
            cryptsetup("luksResume", "ours")
            assert still_inline()
        assert not node.exists()
        with disks.luks_open(disk) as node:
            assert not is_on()
            assert digest(disks.read(node, 0, len(DATA))) == digest(DATA)


@pytest.mark.long
def test_online_reencryption_keeps_the_data_and_ends_the_mode():
    with disks.null_disk("hardirq", 16) as disk:
        disks.luks_format(disk, 2, "--luks2-keyslots-size=4M", "--offset=16384")
        with disks.luks_open(disk) as node:
            mapper.set_inline("ours", True)
            disks.write(node, 0, DATA)
            encrypted = disks.read(disk, 8 << 20, len(DATA))
            quick = "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000"
            cryptsetup("reencrypt", *quick, "--active-name=ours")
            assert digest(disks.read(disk, 8 << 20, len(DATA))) != digest(encrypted)
            assert digest(disks.read(node, 0, len(DATA))) == digest(DATA)
            # For a while the volume's table had no crypt target to inherit from.
            assert not is_on()


def test_it_starts_off_and_counts_only_while_on(table):
    with disks.volume("ours", table) as node, disks.volume("other", table):
        for on in (False, True, False):
            if on or is_on():
                mapper.set_inline("ours", on)
            disks.write(node, 0, DATA)
            assert (is_on(), is_on("other")) == (on, False)
        status = "force_inline=off inline=1 softirq=0 workqueue=0 no_simd=0"
        assert run("dmsetup", "status", "ours").strip() == f"0 {table.sectors} crypt {status}"


@pytest.mark.parametrize("first", [False, True])
def test_a_read_in_flight_keeps_the_mode_that_it_began_with(first):
    with (
        disks.fpu_busy_disk(batch=2) as disk,
        disks.volume("ours", disks.table_for(disk)) as node,
        ThreadPoolExecutor(1) as pool,
    ):
        disks.write(node, 0, DATA)
        mapper.set_inline("ours", first)
        held = pool.submit(disks.read, node, 0, len(DATA))
        in_flight = Path("/sys/dev/block", disks.device_number(disk).replace(",", ":"), "inflight")
        while in_flight.read_text().split()[0] == "0":
            assert not held.done()
        mapper.set_inline("ours", not first)
        assert digest(disks.read(node, 0, len(DATA))) == digest(held.result()) == digest(DATA)
        assert sum(paths_taken().values()) == 1


def test_it_reaches_a_table_that_is_loaded_but_not_yet_live(table):
    with disks.volume("ours", table):
        for on in (True, False):
            load(table)
            mapper.set_inline("ours", on)
            run("dmsetup", "resume", "ours")
            assert is_on() == on


def test_the_tables_option_is_not_inherited_and_off_overrides_it(table):
    with_option = replace(table, options=("force_inline",))
    with disks.volume("ours", with_option):
        assert is_on()
        mapper.set_inline("ours", False)
        assert (is_on(), mapper.keyless_table("ours").options) == (False, ("force_inline",))
        swap(with_option)
        assert is_on()
        swap(table)
        assert not is_on()


def test_off_leaves_upstreams_flags_at_work(table):
    with disks.inline_volume(replace(table, options=NO_WORKQUEUE)) as node:
        mapper.set_inline("ours", False)
        with disks.traced("workqueue:workqueue_queue_work") as trace:
            disks.write(node, 0, bytes(128 * KIB))
        assert not any("kcryptd" in line for line in trace)
        assert mapper.keyless_table("ours").options == NO_WORKQUEUE


def test_all_of_a_devices_targets_switch_or_none(table):
    second = replace(table, start=table.sectors, offset=table.sectors)
    sleeper = replace(second, cipher="aes-cbc-elephant")

    def modes():
        return [line.split()[3] for line in run("dmsetup", "status", "ours").splitlines()]

    with mapper.created("ours", table.line() + second.line()):
        mapper.set_inline("ours", True)
        assert modes() == ["force_inline=on"] * 2
        swap(table.line() + sleeper.line())
        assert modes() == ["force_inline=on", "force_inline=off"]
        mapper.set_inline("ours", False)
        with pytest.raises(CommandError, match="not supported"):
            mapper.set_inline("ours", True)
        assert modes() == ["force_inline=off"] * 2


def test_a_misspelt_message_or_option_changes_nothing(table):
    with disks.inline_volume(table):
        for words in ("force_inline", "force_inline 0", "force_inline off now", "force-inline off"):
            with pytest.raises(CommandError, match="Invalid argument"):
                run("dmsetup", "message", "ours", 0, *words.split())
        for option in ("force_inlin", "force_inline:0"):
            with pytest.raises(CommandError, match="Invalid argument") as refusal:
                load(replace(table, options=(option,)))
            assert table.key not in str(refusal.value)
        assert is_on()


DM_DEVICE_TARGET_MSG = 17


def send(message):
    """As `dmsetup message ours 0` does, which takes too long to start a thousand times."""
    library = ctypes.CDLL("libdevmapper.so.1.02.1")
    library.dm_task_create.restype = ctypes.c_void_p
    task = ctypes.c_void_p(library.dm_task_create(DM_DEVICE_TARGET_MSG))
    try:
        assert library.dm_task_set_name(task, b"ours")
        assert library.dm_task_set_message(task, message.encode())
        assert library.dm_task_run(task)
    finally:
        library.dm_task_destroy(task)


def switch_under_load(switches, fio):
    """Before each switch, wait until the volume has finished more requests."""
    stat = devices.find("ours").sysfs / "stat"

    def finished():
        fields = stat.read_text().split()
        return int(fields[0]) + int(fields[4])

    for number in range(switches):
        goal = finished() + 16
        while finished() < goal:
            assert fio.poll() is None
            time.sleep(0.005)
        send(f"force_inline {'off' if number % 2 else 'on'}")


@pytest.mark.parametrize("switches", [50, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("file_system", ["ext4", "btrfs"])
def test_switching_under_load_loses_nothing(file_system, switches, tmp_path):
    make, check = disks.FILE_SYSTEMS[file_system]
    folder, stop = tmp_path / "mount", tmp_path / "stop"
    job = (
        *("fio", f"--directory={folder}", "--size=4M", "--rw=randwrite", "--thread", "--loops=2"),
        *("--bssplit=4k/60:16k/20:64k/10:256k/10", "--verify=crc32c", "--verify_fatal=1"),
        *("--verify_state_save=0", "--randrepeat=0"),
        *("--name=direct", "--direct=1", "--ioengine=libaio", "--iodepth=16"),
        *("--name=buffered", "--fsync=32"),
    )
    loop = f'until [ -e {stop} ]; do "$@" || exit; done'
    with disks.null_disk("hardirq", 160) as disk:
        disks.luks_format(disk, 2, "--sector-size=512")
        with disks.luks_open(disk) as node:
            run(*make, node)
            with (
                disks.mounted(node, folder),
                process.background(
                    *("sh", "-c", loop, "sh", *job),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                ) as fio,
                ThreadPoolExecutor(1) as pool,
            ):
                output = pool.submit(fio.stdout.read)
                try:
                    switch_under_load(switches, fio)
                finally:
                    stop.touch()
                    assert fio.wait() == 0, output.result()[-4000:]
            print(f"{switches} switches on {file_system}: {paths_taken()}")
            assert sum(paths_taken().values()) > 0
            assert not is_on()
            run(*check, node)

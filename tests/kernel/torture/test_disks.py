# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt under verified load, while everything that can happen to a volume does."""

import contextlib
import errno
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import disks
import memory_cgroup
from chaos import CIPHERS, Chaos
from disks import FILE_SYSTEMS, KIB
from nostall.crypt import mapper
from nostall.process import run

DISK_MIB = 80
MOVES_IN_A_ROUND = 6


@pytest.fixture(scope="module")
def totals():
    """Of all the tests in this file. The last one judges them."""
    return Counter()


@contextlib.contextmanager
def tormented(disk, choose, allocations, totals, layers=1, mib=DISK_MIB):
    """Yields the top volume's node, and the chaos for it and those below."""
    tables = {}
    with contextlib.ExitStack() as stack:
        for name in ("lower", "upper")[:layers]:
            table = disks.table_for(disk, choose.choice(CIPHERS[:2]))
            tables[name] = replace(table, sectors=mib * 2048)
            disk = stack.enter_context(disks.volume(name, tables[name]))
            mapper.set_inline(name, True)
        chaos = Chaos(tables, choose, allocations, totals)
        stack.callback(chaos.end)
        yield disk, chaos


def during(chaos, *jobs):
    """Run each job again and again, until the chaos has made its moves."""
    enough = threading.Event()

    def repeat(job):
        try:
            while not enough.is_set():
                job()
        finally:
            enough.set()

    with ThreadPoolExecutor(len(jobs)) as pool:
        results = [pool.submit(repeat, job) for job in jobs]
        try:
            moves = 0
            while not all(result.done() for result in results):
                chaos.move()
                if (moves := moves + 1) == MOVES_IN_A_ROUND:
                    enough.set()
        finally:
            enough.set()
    for result in results:
        result.result()


@pytest.mark.parametrize(
    ("file_system", "layers"), [("ext4", 1), ("xfs", 1), ("btrfs", 1), ("ext4", 2)]
)
def test_verified_io_at_depth_256(file_system, layers, rounds, allocations, totals, tmp_path):
    make, check = FILE_SYSTEMS[file_system]
    for choose in rounds(0.09):
        seeds = random.Random(choose.random())

        def fio(seeds=seeds):
            run(
                *("fio", f"--directory={tmp_path}", "--rw=randwrite", "--thread"),
                *("--bssplit=4k/80:16k/14:64k/4:256k/2", "--verify=crc32c", "--verify_fatal=1"),
                *("--verify_state_save=0", f"--randseed={seeds.getrandbits(31)}"),
                *("--name=direct", "--size=4M", "--direct=1", "--ioengine=libaio", "--iodepth=256"),
                *("--name=buffered", "--size=1M", "--fsync=32"),
            )
            totals["fio runs"] += 1

        completion = choose.choice(["hardirq", "hardirq", "softirq", "task"])
        with (
            disks.null_disk(completion, DISK_MIB, poll_queues=0, hw_queue_depth=256) as disk,
            tormented(disk, choose, allocations, totals, layers) as (node, chaos),
        ):
            run(*make, node)
            with disks.mounted(node, tmp_path):
                during(chaos, fio)
            run(*check, node)
        run("rmmod", "dm_crypt")


class Region:
    """One writer's part of a volume. A failed write leaves each sector either old or new."""

    SIZE = 256 * KIB

    def __init__(self, node, number, seed):
        self.node, self.start, self.choose = node, number * self.SIZE, random.Random(seed)
        self.errors = 0
        data = self.choose.randbytes(self.SIZE)
        disks.write(node, self.start, data)
        self.allowed = [{sector} for sector in self.sectors(data)]

    @staticmethod
    def sectors(data):
        return [data[start : start + 512] for start in range(0, len(data), 512)]

    def step(self):
        count = self.choose.choice([1, 8, 8, 8, 40, 300])
        first = self.choose.randint(0, len(self.allowed) - count)
        try:
            self.choose.choice([self.write, self.verify])(first, count)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            self.errors += 1

    def write(self, first, count):
        data = self.choose.randbytes(count * 512)
        for allowed, sector in zip(self.allowed[first:], self.sectors(data), strict=False):
            allowed.add(sector)
        disks.write(self.node, self.start + first * 512, data)
        self.allowed[first : first + count] = [{sector} for sector in self.sectors(data)]

    def verify(self, first, count):
        data = disks.read(self.node, self.start + first * 512, count * 512)
        for number, sector in enumerate(self.sectors(data), first):
            right = sector in self.allowed[number]
            assert right, f"wrong bytes in sector {self.start // 512 + number}"


def load_table(name, table):
    run("dmsetup", "load", name, stdin=table)
    run("dmsetup", "resume", name)


def test_a_flaky_disk_gives_errors_and_never_wrong_bytes(rounds, allocations, totals):
    for choose in rounds(0.07):
        with disks.null_disk("hardirq", DISK_MIB) as disk:
            sound = f"0 {DISK_MIB * 2048} linear {disk} 0\n"
            with (
                mapper.created("flaky", sound) as flaky,
                tormented(flaky, choose, allocations, totals) as (node, chaos),
            ):
                regions = [Region(node, number, choose.random()) for number in range(4)]
                load_table("flaky", f"0 {DISK_MIB * 2048} flakey {disk} 0 2 1\n")
                during(chaos, *(region.step for region in regions))
                load_table("flaky", sound)
                for region in regions:
                    region.verify(0, len(region.allowed))
                    totals["I/O errors"] += region.errors
    assert totals["I/O errors"]


def test_reads_that_find_the_fpu_taken(rounds, allocations, totals):
    for choose in rounds(0.05):
        for cipher in CIPHERS:
            with disks.fpu_busy_disk() as disk:
                table = disks.table_for(disk, cipher)
                with disks.inline_volume(table) as node:
                    region = Region(node, 0, choose.random())
                    allocations.fail(30)
                    for _ in range(100):
                        region.step()
                    allocations.fail(0)
                    assert not region.errors
                    totals.update(mapper.path_counts("ours"))
                    totals.update(disks.counted())


def swapped_pages():
    counts = re.findall(r"(pswp\w+) (\d+)", Path("/proc/vmstat").read_text())
    return Counter({name: int(count) for name, count in counts})


@pytest.fixture
def small_cgroup():
    with memory_cgroup.hierarchy() as root, memory_cgroup.created(root) as cgroup:
        (cgroup.folder / "memory.high").write_text("6M")
        yield cgroup.folder


def test_swap_under_memory_pressure(rounds, allocations, totals, small_cgroup):
    before, hog = swapped_pages(), Path(__file__).with_name("swap_hog.py")
    for choose in rounds(0.07):
        with (
            disks.null_disk("hardirq", DISK_MIB) as disk,
            tormented(disk, choose, allocations, totals) as (node, chaos),
            contextlib.ExitStack() as undo,
        ):
            run("mkswap", node)
            run("swapon", node)
            undo.callback(run, "swapoff", node)
            command = [sys.executable, "-S", hog, str(choose.random()), "10", small_cgroup]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                assert child.stdout.readline() == b"full\n"
                for _ in range(MOVES_IN_A_ROUND):
                    chaos.move()
                child.communicate()
            assert child.returncode == 0
    swapped = swapped_pages() - before
    totals.update(swapped)
    assert swapped["pswpin"] > 0


def test_every_path_and_every_move_ran(totals):
    print(dict(totals))
    wanted = ["inline", "softirq", "workqueue", "aesni", "switch", "suspend", "reload"]
    wanted += ["unplug_a_cpu", "try_to_unload", "spread", "page_calls"]
    wanted += ["no_simd"] * disks.SOFTIRQS_CAN_LACK_THE_FPU
    assert [name for name in wanted if not totals[name]] == []
    assert totals["generic"] == 0

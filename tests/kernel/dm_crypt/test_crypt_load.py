# SPDX-License-Identifier: GPL-2.0-only
"""force_inline leaves a deep submitter's requests to the other CPUs, and no one else's."""

import os

import pytest

import disks
from disks import KIB, paths_taken
from nostall.crypt import mapper
from nostall.crypt.table import XTSPROXY_CIPHER
from nostall.process import run
from nostall_bench.crypt.disks import ram_disk
from workers import worker_held_up

pytestmark = pytest.mark.skipif(os.cpu_count() != 2, reason="it counts on two CPUs")


def fio(node, pattern, kib, depth, requests, *more):
    run(
        *("fio", "--name=load", f"--filename={node}", "--direct=1", "--ioengine=libaio"),
        *(f"--rw={pattern}", f"--bs={kib}k", f"--iodepth={depth}", f"--io_size={kib * requests}k"),
        *("--thread", "--verify_state_save=0", *more),
    )


def test_a_submitter_that_waits_is_tried_ever_less_often():
    with ram_disk(disks.DISK_MIB) as disk, disks.inline_volume(disks.table_for(disk)) as node:
        with disks.direct(node, 16 * KIB) as (descriptor, buffer):
            for _ in range(300):
                os.preadv(descriptor, [buffer], 0)
        assert paths_taken() == {"inline": 293, "workqueue": 7}
        assert disks.counted()["spread"] == 7


@pytest.mark.parametrize(
    ("kib", "options", "queued"),
    [(64, (), 6), (16, (), 5), (64, ("same_cpu_crypt",), 0)],
    ids=["128 KiB ahead", "from the trial on", "same_cpu_crypt"],
)
def test_overlapping_reads_are_queued(kib, options, queued):
    with disks.fpu_busy_disk(batch=8) as disk:
        table = disks.table_for(disk, XTSPROXY_CIPHER, options=options)
        with disks.inline_volume(table) as node:
            fio(node, "read", kib, 8, 8)
            assert paths_taken().get("workqueue", 0) == queued
            assert sum(paths_taken().values()) == 8


@pytest.mark.parametrize("pattern", ["read", "write"])
def test_a_deep_submitter_is_found_on_a_disk_that_ends_each_request_at_once(pattern):
    data = os.urandom(7 * 16 * KIB)
    with ram_disk(disks.DISK_MIB) as disk:
        table = disks.table_for(disk)
        with disks.volume("stock", table) as stock, disks.inline_volume(table) as node:
            # This turns one call into seven requests, none of which waits for the last.
            pieces = "".join(f"{at} 32 linear {node} {at}\n" for at in range(0, 7 * 32, 32))
            # Emulated CPUs may take turns, and a trial would then end before the next request.
            with mapper.created("pieces", pieces) as above, worker_held_up():
                writer, reader = (above, stock) if pattern == "write" else (stock, above)
                disks.write(writer, 0, data)
                assert disks.read(reader, 0, len(data)) == data
            # The fourth is the trial. Had it been waited for, the rest would be inline again.
            assert paths_taken() == {"inline": 3, "workqueue": 4}


@pytest.mark.parametrize(
    ("kib", "options"), [(12, ()), (16, ("no_write_workqueue",))], ids=["small", "upstream's flag"]
)
def test_some_writes_stay_inline_at_any_depth(kib, options):
    with (
        disks.null_disk("hardirq", completion_nsec=50_000_000) as disk,
        disks.inline_volume(disks.table_for(disk, options=options)) as node,
    ):
        fio(node, "write", kib, 32, 128)
        assert paths_taken() == {"inline": 128}

# SPDX-License-Identifier: GPL-2.0-only
"""Where force_inline runs the cipher, and what it does when it cannot run it on the spot."""

import ctypes
import errno
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import disks
from disks import ASYNC_CIPHER, KIB, digest, paths_taken
from nostall.crypt import devices, mapper
from nostall.crypt.table import XTSPROXY_CIPHER
from nostall.process import CommandError, run
from nostall.trace import bpftrace


@pytest.mark.parametrize(
    ("completion", "read_path"),
    [("task", "inline"), ("softirq", "softirq"), ("hardirq", "softirq")],
)
def test_a_small_request_takes_the_nearest_legal_path(completion, read_path):
    with (
        # The block layer uses its softirq only for a disk with a single queue.
        disks.null_disk(completion, poll_queues=0) as disk,
        disks.inline_volume(disks.table_for(disk, XTSPROXY_CIPHER)) as node,
    ):
        disks.write(node, 0, bytes(127 * KIB))
        assert paths_taken() == {"inline": 1}
        disks.read(node, 0, 127 * KIB)
        assert paths_taken() == (
            {"inline": 1, "softirq": 1} if read_path == "softirq" else {"inline": 2}
        )


@pytest.mark.parametrize("options", [(), ("no_read_workqueue",)])
def test_bulk_requests_go_to_the_workqueue(options):
    with (
        disks.null_disk("task") as disk,
        disks.inline_volume(disks.table_for(disk, options=options)) as node,
    ):
        disks.write(node, 0, bytes(128 * KIB))
        disks.read(node, 0, 260 * KIB)
        assert paths_taken() == (
            {"workqueue": 3, "inline": 1} if disks.SPLITS_AT_128_KIB else {"workqueue": 2}
        )


@pytest.mark.parametrize(
    ("on", "size", "queued"), [(False, 4, True), (True, 4, False), (True, 128, True)]
)
def test_only_the_queued_paths_use_dm_crypts_threads(on, size, queued):
    """The counters are the patch's own word. This asks the workqueues and the block layer."""
    with disks.null_disk("task") as disk, disks.volume("ours", disks.table_for(disk)) as node:
        mapper.set_inline("ours", on)
        with disks.traced("workqueue:workqueue_queue_work", "block:block_bio_queue") as trace:
            disks.write(node, 0, bytes(size * KIB))
            disks.read(node, 0, size * KIB)
    assert sum(bool(re.search("workqueue=kcryptd[-/]", line)) for line in trace) == (
        2 if queued else 0
    )
    assert any("[dmcrypt_write" in line for line in trace) == queued


@pytest.mark.parametrize(
    ("option", "path"), [("no_write_workqueue", "inline"), ("submit_from_crypt_cpus", "workqueue")]
)
def test_a_volume_that_opted_out_of_the_write_thread_stays_out(option, path):
    """A throttled cgroup's write sleeps in that thread, and every other write behind it."""
    with (
        disks.null_disk("task") as disk,
        disks.inline_volume(disks.table_for(disk, options=(option,))) as node,
    ):
        with disks.traced("block:block_bio_queue") as trace:
            disks.write(node, 0, bytes(128 * KIB))
        assert paths_taken() == {path: 1}
    assert trace
    assert not any("[dmcrypt_write" in line for line in trace)


def wait_for_paths(wanted):
    deadline = time.monotonic() + 30
    while paths_taken() != wanted and time.monotonic() < deadline:
        time.sleep(0.01)
    assert paths_taken() == wanted


@pytest.mark.parametrize("tails", [0, 2])
def test_few_writes_are_queued_ahead_of_the_disk_and_a_read_gets_past_them(tails):
    # The slots, and the one that the write thread is submitting.
    size, queued = 128 * KIB, min(2 * os.cpu_count(), 32) + 1
    parts = [random.Random(number).randbytes(size) for number in range(queued + 5)]
    with (
        disks.null_disk("task") as fast,
        disks.stalled_disk() as (stalled, resume),
        mapper.created("both", f"0 256 linear {fast} 0\n256 16128 linear {stalled} 0\n") as both,
        disks.volume("ours", disks.table_for(both)) as node,
        ThreadPoolExecutor(len(parts) + tails) as pool,
    ):

        def start_write(number):
            return number, pool.submit(disks.write, node, number * size, parts[number])

        disks.write(node, 0, parts[0])
        mapper.set_inline("ours", True)
        try:
            writes = []
            for number in range(1, queued + 1):
                writes.append(start_write(number))
                wait_for_paths({"workqueue": number})
            for tail in range(tails):
                offset = (queued + 1) * size + tail * size // tails
                pool.submit(disks.write, node, offset, bytes(size // tails))
                wait_for_paths({"workqueue": queued, "inline": tail + 1})
            writes.append(start_write(queued + (2 if tails else 1)))  # continues, so it waits
            writes.append(start_write(queued + 4))
            wait_for_paths({"workqueue": queued, "inline": tails + 1})
            assert digest(pool.submit(disks.read, node, 0, size).result(30)) == digest(parts[0])
        finally:
            resume()
        wait_for_paths({"workqueue": queued + 2, "inline": tails + 1})
        for number, write in writes:
            write.result()
            assert digest(disks.read(node, number * size, size)) == digest(parts[number])


ENDED_ON = """
BEGIN { printf("tracing\\n"); }
kprobe:clone_endio { @disks[((struct bio *)arg0)->bi_bdev->bd_disk->disk_name] = count(); }
"""


@pytest.mark.skipif(not Path("/sys/kernel/btf").exists(), reason="the debug kernel has no BTF")
def test_a_decrypted_read_no_longer_points_at_the_disk_below():
    """That disk can be a multipath leg, which may be freed while the read waits for its cipher."""
    with (
        disks.null_disk("hardirq") as disk,
        disks.inline_volume(disks.table_for(disk)) as node,
        bpftrace.running(ENDED_ON) as maps,
    ):
        ours = devices.find("ours").sysfs.name
        disks.read(node, 0, 132 * KIB)
    assert maps["@disks"] == {ours: 2 if disks.SPLITS_AT_128_KIB else 1}


def test_one_softirq_pass_decrypts_at_most_128_kib():
    size, count = 60 * KIB, 7
    data = random.Random(0).randbytes(size * count)
    with (
        disks.fpu_busy_disk(batch=count, take_fpu=False) as disk,
        disks.inline_volume(disks.table_for(disk, XTSPROXY_CIPHER)) as node,
    ):
        disks.write(node, 0, data)
        ours = f"block_bio_complete: {disks.device_number(node)} "
        with (
            disks.traced("irq:softirq_entry", "block:block_bio_complete") as trace,
            ThreadPoolExecutor(count) as readers,
        ):
            parts = readers.map(lambda number: disks.read(node, number * size, size), range(count))
            assert digest(b"".join(parts)) == digest(data)
    steps = "".join("|" if "action=TASKLET" in line else "r" * (ours in line) for line in trace)
    assert steps == "|rr|rr|rr|r"


@pytest.fixture(scope="module")
def read_holding_vectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    run("as", "-o", folder / "hold.o", Path(__file__).with_name("hold_vectors.s"))
    run("ld", "-shared", "-o", folder / "hold.so", folder / "hold.o")
    return ctypes.CDLL(str(folder / "hold.so")).read_holding_vectors


@pytest.mark.parametrize("cipher", [XTSPROXY_CIPHER, "aes-xts-plain64"])
def test_a_read_without_the_fpu_is_right_and_changes_no_vector_register(
    read_holding_vectors, cipher
):
    """This checks the reader's registers, and the disk checks the interrupted kernel's."""
    path = "no_simd" if disks.SOFTIRQS_CAN_LACK_THE_FPU else "softirq"
    choose = random.Random(0)
    data, held = choose.randbytes(32 * 512), choose.randbytes(16 * 32)
    vectors = ctypes.create_string_buffer(held, len(held))
    with disks.fpu_busy_disk() as disk, disks.inline_volume(disks.table_for(disk, cipher)) as node:
        disks.write(node, 0, data)
        before = mapper.xtsproxy_counts()["generic"]
        with disks.direct(node, len(data)) as (descriptor, buffer):
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(buffer)))
            assert read_holding_vectors(descriptor, address, len(data), vectors) == len(data)
            assert digest(buffer) == digest(data)
        assert vectors.raw == held
        assert paths_taken() == {"inline": 1, path: 1}
        assert mapper.xtsproxy_counts()["generic"] == before


@pytest.mark.parametrize("cipher", ["aes-xts-plain64", ASYNC_CIPHER])
def test_writes_to_a_zoned_disk_stay_inline_and_in_order(cipher):
    data = random.Random(0).randbytes(512 * KIB)
    with (
        disks.null_disk("hardirq", zoned=1, zone_size=1) as disk,
        disks.inline_volume(disks.table_for(disk, cipher)) as node,
    ):
        disks.write(node, 0, data)
        assert paths_taken().keys() == {"inline"}
        assert digest(disks.read(node, 0, len(data))) == digest(data)


def test_authenticated_encryption_works_and_still_detects_damage():
    data = random.Random(0).randbytes(64 * KIB)
    cipher = "capi:authenc(hmac(sha256),xts(aes))-plain64"
    with (
        disks.null_disk("hardirq") as disk,
        mapper.created("tags", f"0 8192 integrity {disk} 0 32 D 0\n") as tags,
    ):
        table = disks.table_for(tags, cipher, 96, options=("integrity:32:aead",))
        with disks.volume("stock", table) as stock, disks.inline_volume(table) as node:
            disks.write(node, 0, data)
            assert digest(disks.read(stock, 0, len(data))) == digest(data)
            assert digest(disks.read(node, 0, len(data))) == digest(data)
            with pytest.raises(OSError, match=f"Errno {errno.EILSEQ}"):
                disks.read(node, len(data), 4096)  # never written, so its tags are wrong
            # Reporting the damage can sleep, so the second look at it must be queued.
            assert paths_taken()["workqueue"] == 1


@pytest.mark.parametrize("size", [4 * KIB, 256 * KIB])
def test_the_disks_errors_reach_the_caller(size):
    data = random.Random(0).randbytes(size)
    with disks.null_disk("task") as disk:
        # The last sector of a request at offset 0 is on the broken part.
        good = size // 512 - 1
        table = f"0 {good} linear {disk} 0\n{good} 1 error\n{good + 1} 8192 linear {disk} 1024\n"
        with (
            mapper.created("broken", table) as broken,
            disks.inline_volume(disks.table_for(broken)) as node,
        ):
            for attempt in (lambda: disks.write(node, 0, data), lambda: disks.read(node, 0, size)):
                with pytest.raises(OSError, match=f"Errno {errno.EIO}"):
                    attempt()
            disks.write(node, size, data)
            assert digest(disks.read(node, size, size)) == digest(data)


@pytest.mark.parametrize(("cipher", "key_bytes"), [("aes-cbc-eboiv", 32), ("aes-cbc-elephant", 64)])
def test_an_iv_generator_that_sleeps_is_refused_with_the_reason(cipher, key_bytes):
    reason = "force_inline cannot be used: the IV generator can sleep"
    with disks.null_disk("task") as disk:
        table = disks.table_for(disk, cipher, key_bytes)
        with disks.volume("ours", table):
            with pytest.raises(CommandError, match="not supported"):
                mapper.set_inline("ours", True)
            with pytest.raises(CommandError, match="Invalid argument"):
                run(
                    "dmsetup",
                    "load",
                    "ours",
                    stdin=replace(table, options=("force_inline",)).line(),
                )
            assert not disks.is_on()
            assert mapper.query_inline("ours")["refusal"] == reason
    log = run("dmesg").rpartition("test tests/")[2]
    assert len(re.findall(reason, log)) == 2

# SPDX-License-Identifier: GPL-2.0-only
"""AES by table lookups leaks its key through the cache. With AES-NI, none may happen for us."""

import contextlib
import os
import random

import pytest

import disks
from disks import KIB, TRACING, digest, paths_taken
from nostall.crypt import mapper
from nostall.crypt.table import NO_WORKQUEUE, XTSPROXY_CIPHER
from nostall.process import run

pytestmark = pytest.mark.skipif(
    not disks.SOFTIRQS_CAN_LACK_THE_FPU, reason="on this kernel, a softirq always has the FPU"
)

BY_TABLE = ("aes_encrypt", "aes_decrypt", "crypto_aes_encrypt", "crypto_aes_decrypt")
DATA = random.Random(0).randbytes(16 * KIB)


@pytest.fixture(scope="module")
def blocks_by_table():
    """A function that counts them, over the whole kernel."""
    with (TRACING / "kprobe_events").open("wb", buffering=0) as probes:
        for function in BY_TABLE:
            with contextlib.suppress(FileNotFoundError):  # in a module that is not loaded
                os.write(probes.fileno(), f"p:table/{function} {function}\n".encode())
    (TRACING / "events/table/enable").write_text("1")
    yield lambda: sum(map(int, (TRACING / "kprobe_profile").read_text().split()[1::3]))
    (TRACING / "events/table/enable").write_text("0")
    (TRACING / "kprobe_events").write_text("")


def blocks_in_a_read_without_the_fpu(blocks_by_table, cipher, key_bytes, options):
    with (
        disks.fpu_busy_disk() as disk,
        disks.volume("ours", disks.table_for(disk, cipher, key_bytes, options=options)) as node,
    ):
        before = blocks_by_table()
        disks.write(node, 0, DATA)
        assert digest(disks.read(node, 0, len(DATA))) == digest(DATA)
        return blocks_by_table() - before


@pytest.mark.parametrize(
    ("cipher", "key_bytes"),
    [
        ("aes-xts-plain64", 64),
        ("xchacha12,aes-adiantum-plain64", 32),
        ("aes-cbc-essiv:sha256", 32),
        ("capi:xts(ecb(aes-aesni))-plain64", 64),
        (XTSPROXY_CIPHER, 64),
    ],
)
def test_force_inline_uses_none(blocks_by_table, cipher, key_bytes):
    options = ("force_inline",)
    assert blocks_in_a_read_without_the_fpu(blocks_by_table, cipher, key_bytes, options) == 0


@pytest.mark.parametrize("options", [(), NO_WORKQUEUE], ids=["default", "upstream's flags"])
def test_xtsproxy_uses_none_with_the_mode_off(blocks_by_table, options):
    assert blocks_in_a_read_without_the_fpu(blocks_by_table, XTSPROXY_CIPHER, 64, options) == 0


def test_a_caller_that_holds_the_fpu_leaves_xtsproxy_no_choice(blocks_by_table):
    """This also shows that the probes count."""
    cipher = "capi:xts-aes-fpu-busy-plain64"
    assert blocks_in_a_read_without_the_fpu(blocks_by_table, cipher, 64, ()) >= 2 * len(DATA) // 16


def test_no_softirq_interrupts_xtsproxys_own_use_of_the_fpu():
    """An unpatched dm-crypt would not queue such a read. Ours does, and counts it."""
    # With plain64, a page would go in one call, which only our dm-crypt makes.
    cipher = XTSPROXY_CIPHER.removesuffix("64")
    with (
        disks.null_disk("hardirq", completion_nsec=50_000) as disk,
        disks.inline_volume(disks.table_for(disk, cipher)) as node,
    ):
        before = mapper.xtsproxy_counts()["generic"]
        run(
            *("fio", "--name=mixed", f"--filename={node}", "--direct=1", "--ioengine=libaio"),
            *("--iodepth=8", "--rw=randrw", "--bs=4k", "--io_size=4M"),
        )
        paths = paths_taken()
        assert mapper.xtsproxy_counts()["generic"] == before
    assert paths["softirq"] > 400
    # The random number generator takes the FPU now and then.
    assert paths.get("no_simd", 0) <= 2

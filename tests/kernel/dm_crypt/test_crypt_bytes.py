# SPDX-License-Identifier: GPL-2.0-only
"""No byte differs: force_inline against dm-crypt's stock path, and against OpenSSL's XTS."""

import contextlib
import fcntl
import itertools
import os
import random
import re
import struct
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import disks
from booted import DEBIANS_IMAGE, FEATURES, KERNEL
from disks import ASYNC_CIPHER, KIB, digest
from nostall.crypt import mapper
from nostall.crypt.table import XTSPROXY_CIPHER, CryptTable
from nostall.process import run

BLKDISCARD = 0x1277
PAGE = 4096
WINDOW = 320 * KIB
LAYOUTS = {
    "512": (),
    "4096": ("sector_size:4096",),
    "4096-large-iv": ("sector_size:4096", "iv_large_sectors"),
    "1024-large-iv": ("sector_size:1024", "iv_large_sectors"),
}


def xts_in_user_space(table, offset, data):
    size, aes = table.sector_bytes, algorithms.AES(bytes.fromhex(table.key))
    unit = size // 512 if "iv_large_sectors" in table.options else 1

    def encrypt(start):
        sector = ((offset + start) // 512 + table.iv_offset) % 2**64
        tweak = (sector // unit).to_bytes(16, "little")
        return Cipher(aes, modes.XTS(tweak)).encryptor().update(data[start : start + size])

    return b"".join(map(encrypt, range(0, len(data), size)))


@contextlib.contextmanager
def scattered(choose, device, size, sector):
    """`size` bytes of memory in up to six pieces, which start anywhere in their pages."""
    cuts = sorted({0, size, *(choose.randrange(0, size, sector) for _ in range(5))})
    with (
        disks.direct(device, size + 8 * PAGE) as (descriptor, buffer),
        memoryview(buffer) as memory,
        contextlib.ExitStack() as views,
    ):
        pieces, gap = [], 0
        for start, end in itertools.pairwise(cuts):
            gap += choose.randrange(0, PAGE + 1, sector)
            pieces.append((start, end, views.enter_context(memory[start + gap : end + gap])))
        yield descriptor, pieces


def random_extent(choose, sector):
    limit = choose.choice([PAGE, 8 * PAGE, 124 * KIB, WINDOW])
    size = choose.randrange(sector, limit + 1, sector)
    return choose.randrange(0, WINDOW - size + 1, sector), size


def exercise(choose, writer, reader, base, sector, steps):
    """Write and read at random within the window, and return what it should then hold."""
    model = bytearray(choose.randbytes(WINDOW))
    disks.write(writer, base, bytes(model))
    for _ in range(steps):
        offset, size = random_extent(choose, sector)
        data = model[offset : offset + size] = choose.randbytes(size)
        with scattered(choose, writer, size, sector) as (descriptor, pieces):
            for start, end, view in pieces:
                view[:] = data[start:end]
            assert os.pwritev(descriptor, [view for *_, view in pieces], base + offset) == size
            assert digest(b"".join(view for *_, view in pieces)) == digest(data)
        offset, size = random_extent(choose, sector)
        with scattered(choose, reader, size, sector) as (descriptor, pieces):
            views = [view for *_, view in pieces]
            assert os.preadv(descriptor, views, base + offset) == size
            assert digest(b"".join(views)) == digest(model[offset : offset + size])
    return bytes(model)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 6))]
)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("key_bytes", [32, 64])
def test_xts_gives_the_same_bytes_as_stock_and_as_user_space(key_bytes, layout, seed):
    choose = random.Random(f"{key_bytes} {layout} {seed}")
    # The window straddles sector 2**32. The IVs there wrap 64 bits, or are as large as the disk's.
    base = 2**41 - WINDOW // 2
    iv_offset = (2**64 - 2**32 + 8, 0, choose.randrange(0, 2**63, 8))[(seed + key_bytes // 64) % 3]
    # The disk splits what it is given into 24 KiB pieces.
    with disks.null_disk(choose.choice(["task", "hardirq"]), 3 << 20, max_sectors=48) as disk:
        key = choose.randbytes(key_bytes).hex()
        table = CryptTable(2**32 + 8192, "aes-xts-plain64", key, str(disk), iv_offset, 24)
        table = replace(table, options=LAYOUTS[layout])
        proxied = replace(table, cipher=XTSPROXY_CIPHER, options=(*table.options, "force_inline"))
        with (
            disks.volume("stock", table) as stock,
            disks.inline_volume(table) as switched,
            disks.volume("proxied", proxied) as by_table,
        ):
            for writer, reader in ((switched, stock), (stock, switched), (by_table, by_table)):
                model = exercise(choose, writer, reader, base, table.sector_bytes, steps=8)
                if writer != stock:
                    on_disk = disks.read(disk, base + 24 * 512, WINDOW)
                    assert digest(on_disk) == digest(xts_in_user_space(table, base, model))
            assert {"inline", "workqueue"} <= disks.paths_taken().keys()
            assert {"inline", "workqueue"} <= disks.paths_taken("proxied").keys()
            assert not disks.paths_taken("stock")


def aesni_drivers():
    return sorted(set(re.findall(r": (xts-aes-(?:aesni|vaes)\S*)", run("cat", "/proc/crypto"))))


def page_calls_for_the_right_bytes(cipher, key_bytes, options=(), iv_offset=0):
    """A whole page, and then requests that begin and end inside theirs."""
    choose = random.Random(cipher)
    with disks.null_disk("task") as disk:
        table = disks.table_for(disk, cipher, key_bytes, iv_offset=iv_offset, options=options)
        with disks.volume("stock", table) as stock, disks.inline_volume(table) as ours:
            size = table.sector_bytes
            for offset, length in ((0, PAGE), (size, 3 * size), (0, 2 * PAGE + size)):
                data = choose.randbytes(length)
                disks.write(ours, offset, data)
                assert digest(disks.read(stock, offset, length)) == digest(data)
                assert digest(disks.read(ours, offset, length)) == digest(data)
                if "xts" in cipher:
                    expected = xts_in_user_space(table, offset, data)
                    assert digest(disks.read(disk, offset, length)) == digest(expected)
            return disks.counted()["page_calls"]


@pytest.mark.parametrize(
    ("options", "iv_offset"),
    [
        ((), 2**32 - 3),
        ((), 2**64 - 3),
        (("sector_size:1024",), 2**32 - 4),
        (LAYOUTS["1024-large-iv"], 2**64 - 4),
    ],
    ids=["2^32", "2^64", "2^32 by twos", "2^64 in large sectors"],
)
@pytest.mark.parametrize("key_bytes", [32, 64])
def test_a_page_in_one_call_is_right_where_the_sector_numbers_carry(key_bytes, options, iv_offset):
    assert aesni_drivers()
    for cipher in (XTSPROXY_CIPHER, *(f"capi:{name}-plain64" for name in aesni_drivers())):
        calls = page_calls_for_the_right_bytes(cipher, key_bytes, options, iv_offset)
        assert calls == (10 if "aesni" in FEATURES and not DEBIANS_IMAGE else 0), cipher


@pytest.mark.parametrize(
    ("cipher", "key_bytes"),
    {
        ASYNC_CIPHER: 64,
        f"capi:{disks.GENERIC_XTS}-plain64": 64,
        "aes-cbc-plain64": 32,
        # From Linux 6.7 this is an lskcipher, which has no place to declare anything.
        "serpent-cbc-plain64": 32,
    }.items(),
)
def test_a_driver_that_does_not_declare_it_never_gets_a_page_in_one_call(cipher, key_bytes):
    assert page_calls_for_the_right_bytes(cipher, key_bytes) == 0


@pytest.mark.parametrize(
    ("cipher", "key_bytes"),
    {
        ASYNC_CIPHER: 64,
        "aes-xts-plain": 64,
        "aes-xts-plain64be": 64,
        "aes-xts-benbi": 64,
        "aes:2-xts-plain64": 128,
        "serpent-xts-plain64": 64,
        "aes-cbc-plain64": 32,
        "aes-cbc-null": 32,
        "aes-cbc-essiv:sha256": 32,
        "aes-cbc-tcw": 64,
        "aes:2-cbc-lmk": 32,
        "aes-ecb": 32,
        "xchacha12,aes-adiantum-plain64": 32,
    }.items(),
)
def test_other_ciphers_give_the_same_bytes_as_stock(cipher, key_bytes):
    choose = random.Random(cipher)
    with disks.null_disk("hardirq") as disk:
        table = disks.table_for(disk, cipher, key_bytes, iv_offset=2**32 - 3)
        with disks.volume("stock", table) as stock, disks.inline_volume(table) as ours:
            for offset, size in [(0, 512), (4096, 4096), (8704, 11264), (65536, 135168)]:
                data = choose.randbytes(size)
                disks.write(stock, offset, data)
                encrypted = disks.read(disk, offset, size)
                assert digest(disks.read(ours, offset, size)) == digest(data) != digest(encrypted)
                disks.write(disk, offset, bytes(size))
                disks.write(ours, offset, data)
                assert digest(disks.read(disk, offset, size)) == digest(encrypted)
            assert sum(disks.paths_taken().values()) == (10 if disks.SPLITS_AT_128_KIB else 8)


def test_the_option_combines_with_every_other():
    options = (
        *("allow_discards", "same_cpu_crypt"),
        *["high_priority"] * (KERNEL >= (6, 10)),
        "submit_from_crypt_cpus",
        *("no_read_workqueue", "no_write_workqueue", "force_inline", *LAYOUTS["4096-large-iv"]),
    )
    with disks.null_disk("hardirq") as disk:
        table = disks.table_for(disk, options=options)
        with disks.volume("ours", table) as node:
            model = exercise(random.Random(0), node, node, 0, PAGE, steps=8)
            assert digest(disks.read(disk, 0, WINDOW)) == digest(xts_in_user_space(table, 0, model))
            assert mapper.keyless_table("ours").options == options


@pytest.mark.parametrize("on", [False, True])
def test_discard_flush_and_fua_reach_the_disk_as_they_do_in_stock(on):
    data = random.Random(0).randbytes(256 * KIB)
    with disks.null_disk("hardirq", discard=1, cache_size=1) as disk:
        table = disks.table_for(disk, offset=8, options=("allow_discards",))
        with disks.volume("ours", table) as node:
            mapper.set_inline("ours", on)
            with disks.traced("block:block_bio_queue") as trace:
                disks.write(node, 0, data[: 128 * KIB], os.O_DSYNC)
                disks.write(node, 128 * KIB, data[128 * KIB : 132 * KIB], os.O_DSYNC)
                with disks.direct(node, PAGE) as (descriptor, _):
                    os.fsync(descriptor)
                    fcntl.ioctl(descriptor, BLKDISCARD, struct.pack("QQ", PAGE, 2 * PAGE))
            pattern = rf"block_bio_queue: {disks.device_number(disk)} (\w+ \d+ \+ \d+)"
            seen = re.findall(pattern, "\n".join(trace))
            flush = "FWS 0 + 0"
            # 7.3 trusts FUA, and adds no flush to a synchronous write.
            more = [flush] * (KERNEL < (7, 3))
            assert seen == ["WFS 8 + 256", *more, "WFS 264 + 8", *more, flush, "DS 16 + 16"]
            expected = bytearray(xts_in_user_space(table, 0, data[: 132 * KIB]))
            expected[PAGE : 3 * PAGE] = bytes(2 * PAGE)
            assert digest(disks.read(disk, PAGE, 132 * KIB)) == digest(expected)

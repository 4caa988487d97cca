# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt's force_inline, against the stock path of the same kernel."""

import errno
import hashlib
import os
import random
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import disks
from nostall import process
from nostall.crypt import mapper
from nostall.crypt.table import XTSPROXY_CIPHER
from nostall.files import data_dir
from nostall.process import run
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.crypt.volumes import luks_volume, ram_disks

INLINE = ("force_inline",)
ASYNC_CIPHER = "capi:cryptd(xts(ecb(aes-generic)))-plain64"
# Cipher, key bytes, and the cipher with which stock dm-crypt must get the same bytes.
CIPHERS = [
    (XTSPROXY_CIPHER, 64, "aes-xts-plain64"),
    (XTSPROXY_CIPHER, 32, "aes-xts-plain64"),
    (ASYNC_CIPHER, 64, "aes-xts-plain64"),
    *(
        (cipher, key_bytes, cipher)
        for cipher, key_bytes in {
            "aes-xts-plain64": 64,
            "serpent-xts-plain64": 64,
            "aes-cbc-essiv:sha256": 32,
            "xchacha12,aes-adiantum-plain64": 32,
            "aes-cbc-eboiv": 32,
            "aes-cbc-elephant": 64,
            "aes-cbc-tcw": 64,
            "aes:2-cbc-lmk": 32,
        }.items()
    ),
]
# One sector, one page, several pages, and more than dm-crypt takes in one request.
EXTENTS = [(0, 512), (4096, 4096), (8704, 11264), (65536, 135168)]


def digest(data):
    return hashlib.sha256(data).hexdigest()


def assert_interchangeable(disk, ours, stock, extents):
    choose = random.Random(0)
    with disks.volume("ours", ours) as ours_node, disks.volume("stock", stock) as stock_node:
        for writer, reader in ((ours_node, stock_node), (stock_node, ours_node)):
            for offset, size in extents:
                data = choose.randbytes(size)
                disks.write(writer, offset, data)
                assert digest(disks.read(reader, offset, size)) == digest(data)
                assert digest(disks.read(disk, offset, size)) != digest(data)
        assert sum(mapper.path_counts("ours").values()) >= 2 * len(extents)


@pytest.mark.parametrize("completion", ["task", "hardirq"])
@pytest.mark.parametrize(("cipher", "key_bytes", "stock_cipher"), CIPHERS)
def test_stock_reads_what_it_writes_and_the_reverse(completion, cipher, key_bytes, stock_cipher):
    with disks.null_disk(completion) as disk:
        stock = disks.table_for(disk, stock_cipher, key_bytes, iv_offset=2**32 - 3)
        assert_interchangeable(disk, replace(stock, cipher=cipher, options=INLINE), stock, EXTENTS)


def test_it_combines_with_every_other_option():
    options = (
        *("allow_discards", "same_cpu_crypt", "high_priority", "submit_from_crypt_cpus"),
        *("no_read_workqueue", "no_write_workqueue", "sector_size:4096", "iv_large_sectors"),
    )
    with disks.null_disk("hardirq") as disk:
        stock = disks.table_for(disk, options=options)
        ours = stock.inline_with_xtsproxy()
        assert_interchangeable(disk, ours, stock, [(0, 4096), (8192, 262144)])
        with disks.volume("ours", ours):
            assert sorted(mapper.read_table("ours").options) == sorted(ours.options)


@pytest.mark.parametrize(
    ("completion", "cipher", "key_bytes", "read_path"),
    [
        ("task", XTSPROXY_CIPHER, 64, "inline"),
        ("softirq", XTSPROXY_CIPHER, 64, "inline"),
        ("hardirq", XTSPROXY_CIPHER, 64, "softirq"),
        ("task", "aes-cbc-eboiv", 32, "workqueue"),
        ("softirq", "aes-cbc-eboiv", 32, "workqueue"),
        ("hardirq", "aes-cbc-elephant", 64, "workqueue"),
    ],
)
def test_each_request_takes_the_nearest_legal_path(completion, cipher, key_bytes, read_path):
    with (
        disks.null_disk(completion) as disk,
        disks.volume("ours", disks.table_for(disk, cipher, key_bytes, options=INLINE)) as node,
    ):
        nothing = {"inline": 0, "softirq": 0, "workqueue": 0}
        disks.write(node, 0, bytes(4096))
        assert mapper.path_counts("ours") == nothing | {"inline": 1}
        disks.read(node, 0, 4096)
        expected = nothing | {"inline": 1}
        expected[read_path] += 1
        assert mapper.path_counts("ours") == expected


@pytest.mark.parametrize(("options", "wakes"), [((), True), (INLINE, False)])
def test_it_wakes_none_of_dm_crypts_threads(options, wakes):
    """The counters are the patch's own word. This asks the workqueues and the block layer."""
    tracing = Path("/sys/kernel/tracing")
    with (
        disks.null_disk("task") as disk,
        disks.volume("ours", disks.table_for(disk, options=options)) as node,
    ):
        (tracing / "trace").write_text("")
        (tracing / "set_event").write_text("workqueue:workqueue_queue_work block:block_bio_queue\n")
        try:
            disks.write(node, 0, bytes(4096))
            disks.read(node, 0, 4096)
        finally:
            (tracing / "set_event").write_text("")
        trace = (tracing / "trace").read_text()
    assert bool(re.search(r"workqueue=kcryptd", trace)) == wakes
    assert bool(re.search(r"\[dmcrypt_write", trace)) == wakes


@pytest.mark.parametrize("cipher", [XTSPROXY_CIPHER, ASYNC_CIPHER])
def test_writes_to_a_zoned_disk_stay_in_order(cipher):
    data = random.Random(0).randbytes(1 << 19)
    with (
        disks.null_disk("hardirq", zoned=1, zone_size=1) as disk,
        disks.volume("ours", disks.table_for(disk, cipher, options=INLINE)) as node,
    ):
        disks.write(node, 0, data)
        assert digest(disks.read(node, 0, len(data))) == digest(data)


@pytest.mark.parametrize(
    ("cipher", "path", "generic"),
    [(XTSPROXY_CIPHER, "softirq", 32), ("aes-xts-plain64", "workqueue", 0)],
)
def test_reads_that_interrupt_an_fpu_section_are_still_right(cipher, path, generic):
    """Such a softirq has no FPU: xtsproxy goes generic, and the rest queue."""
    data = random.Random(0).randbytes(32 * 512)
    with (
        disks.fpu_busy_disk() as disk,
        disks.volume("ours", disks.table_for(disk, cipher, options=INLINE)) as node,
    ):
        disks.write(node, 0, data)
        before = mapper.xtsproxy_counts()["generic"]
        assert digest(disks.read(node, 0, len(data))) == digest(data)
        assert mapper.path_counts("ours")[path] == 1
        assert mapper.xtsproxy_counts()["generic"] - before == generic


def test_authenticated_encryption_works_and_still_detects_damage():
    data = random.Random(0).randbytes(65536)
    with disks.null_disk("hardirq") as disk:
        run("modprobe", "dm-integrity")
        run("dmsetup", "create", "tags", stdin=f"0 8192 integrity {disk} 0 32 D 0\n")
        try:
            cipher = "capi:authenc(hmac(sha256),xts(aes))-plain64"
            stock = disks.table_for(
                mapper.device_node("tags"), cipher, 96, options=("integrity:32:aead",)
            )
            ours = replace(stock, options=stock.options + INLINE)
            with disks.volume("stock", stock) as stock_node, disks.volume("ours", ours) as node:
                disks.write(node, 0, data)
                assert digest(disks.read(stock_node, 0, len(data))) == digest(data)
                assert digest(disks.read(node, 0, len(data))) == digest(data)
                with pytest.raises(OSError, match=f"Errno {errno.EILSEQ}"):
                    disks.read(node, len(data), 4096)  # never written, so its tags are wrong
                # Reporting the damage can sleep, so the second look at it must be queued.
                assert mapper.path_counts("ours")["workqueue"] == 1
        finally:
            run("dmsetup", "remove", "tags")


@pytest.mark.parametrize("option", ["force_inlin", "force-inline", "force_inline:1"])
def test_a_misspelt_option_is_refused_and_changes_nothing(option):
    with disks.null_disk("task") as disk, disks.volume("ours", disks.table_for(disk)) as node:
        disks.write(node, 0, b"kept" * 128)
        before = mapper.read_table("ours")
        with pytest.raises(process.CommandError, match="Invalid argument") as refusal:
            mapper.replace_table("ours", replace(before, options=(option,)))
        assert before.key not in str(refusal.value)
        assert mapper.read_table("ours") == before
        state = run(
            "dmsetup", "info", "-c", "--noheadings", "-o", "suspended,tables_loaded", "ours"
        )
        assert state.strip() == "Active:Live"
        assert disks.read(node, 0, 512) == b"kept" * 128


def test_a_table_without_it_has_the_stock_status():
    with disks.null_disk("task") as disk, disks.volume("stock", disks.table_for(disk)):
        assert run("dmsetup", "status", "stock").split()[2:] == ["crypt"]


def wait_for_io(name, fio, count):
    """Return once the volume has finished `count` more requests."""

    def finished():
        block = run("dmsetup", "info", "-c", "--noheadings", "-o", "blkdevname", name).strip()
        fields = Path("/sys/block", block, "stat").read_text().split()
        return int(fields[0]) + int(fields[4])

    goal = finished() + count
    while finished() < goal:
        assert fio.poll() is None, fio.stdout.read()
        time.sleep(0.1)


def documented_switch(name):
    """Run the recipe in the manual, as it stands there."""
    manual = (data_dir() / "docs/dm-crypt.md").read_text()
    (recipe,) = re.findall(r"```sh\n(dmsetup table .*?)```", manual, re.DOTALL)
    run("sh", "-c", recipe, env={"name": name})


def test_the_documented_switch_keeps_other_options_and_refuses_other_ciphers():
    with disks.null_disk("task") as disk:
        table = disks.table_for(disk, options=("allow_discards", "sector_size:4096"))
        with disks.volume("ours", table):
            documented_switch("ours")
            assert set(mapper.read_table("ours").options) == {*table.options, "force_inline"}
        with disks.volume("ours", replace(table, cipher="serpent-xts-plain64")):
            before = mapper.read_table("ours")
            with pytest.raises(process.CommandError):
                documented_switch("ours")
            assert mapper.read_table("ours") == before


def test_the_published_switch_works_under_load(tmp_path):
    stop = tmp_path / "stop"
    with (
        ram_disks(1, disks.DISK_MIB) as (disk,),
        luks_volume(disk, CryptSettings()) as name,
    ):
        stock = mapper.read_table(name)
        job = (
            *("fio", "--name=load", f"--filename={mapper.device_node(name)}", "--size=1M"),
            *("--rw=randwrite", "--bs=4k", "--direct=1", "--ioengine=libaio", "--iodepth=16"),
            *("--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0"),
        )
        script = f'until [ -e {stop} ]; do "$@" --loops=10 || exit; done'
        with process.background(
            "sh", "-c", script, "sh", *job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as fio:
            inline = stock.inline_with_xtsproxy()
            for table, by_manual in (
                (inline, False),
                (stock, False),
                (inline, True),
                (stock, False),
            ):
                wait_for_io(name, fio, 300)
                if by_manual:
                    documented_switch(name)
                else:
                    mapper.replace_table(name, table)
                wait_for_io(name, fio, 300)
                assert mapper.read_table(name) == table
                assert (mapper.path_counts(name).get("inline", 0) >= 300) == bool(table.options)
            stop.touch()
            output = fio.communicate()[0]
            assert fio.returncode == os.EX_OK, output

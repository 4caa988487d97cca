# SPDX-License-Identifier: GPL-2.0-only
"""`nostall crypt` on volumes that cryptsetup opened, with a real udev for --persist."""

import contextlib
import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import disks
from disks import is_on
from nostall.cli.crypt import crypt
from nostall.crypt import devices, header, mapper, persist
from nostall.crypt.advice import upstream_flags
from nostall.crypt.table import NO_WORKQUEUE
from nostall.crypt.volume import describe
from nostall.errors import NostallError
from nostall.metrics import volumes
from nostall.process import run
from nostall_bench.crypt.disks import ram_disk
from real_udev import after_udev, opened_beside_udev, udev


def nostall_crypt(*arguments):
    """In this process, as Python is slow to start in the guest."""
    return CliRunner().invoke(crypt, arguments, catch_exceptions=False).output


def status():
    (volume,) = json.loads(nostall_crypt("status", "--json"))["volumes"]
    return volume, [each["code"] for each in volume["advice"]]


def rules():
    return sorted(persist.RULES.glob("*nostall*"))


@pytest.fixture
def disk():
    with disks.null_disk("hardirq") as made:
        disks.luks_format(made, 2, "--sector-size=512")
        yield made
    for rule in rules():
        rule.unlink()


def test_status_follows_the_switch(disk):
    with disks.luks_open(disk, "--allow-discards") as node:
        volume, advice = status()
        assert volume | {"advice": None} == {
            "name": "ours",
            "kind": "LUKS2",
            "cipher": "aes-xts-plain64",
            "driver": volume["driver"],
            "sector_bytes": 512,
            "options": ["allow_discards"],
            "rotational": False,
            "force_inline": False,
            "refusal": None,
            "persistent": False,
            "paths": {"inline": 0, "softirq": 0, "workqueue": 0, "no_simd": 0},
            "stored_flags": None,
            "driver_priority": volume["driver_priority"],
            "mode": "workqueues",
            "advice": None,
        }
        assert volume["driver"].startswith(("xts-aes-aesni", "xts-aes-vaes"))
        assert volume["driver_priority"] > 300
        assert advice == ["force-inline", "sector-size"]

        assert "would be on" in nostall_crypt("inline", "ours", "on", "--persist", "--dry-run")
        assert (is_on(), rules()) == (False, [])
        assert "force_inline is on" in run("nostall", "crypt", "inline", node, "on")
        disks.write(node, 0, bytes(4096))
        text = " ".join(nostall_crypt("status", "ours").split())
        assert "mode force_inline requests inline=1 softirq=0" in text
        assert status()[1] == ["not-persistent", "sector-size"]
        nostall_crypt("inline", "ours", "off")
        assert not is_on()
    assert nostall_crypt("status") == "No dm-crypt volume is open.\n"


def test_status_shows_no_key_and_finds_a_slow_driver():
    with disks.null_disk("task") as disk:
        table = disks.table_for(disk, f"capi:{disks.GENERIC_XTS}-plain64")
        with disks.volume("a:b", table):
            assert status()[1] == ["driver", "force-inline"]
            assert table.key[:16] not in nostall_crypt("status") + nostall_crypt("status", "--json")


# By the name that is shown. The third is how cryptsetup and dmsetup store "a b" by default.
ODD_NAMES = {
    "-x": "-x",
    "a b": "a b",
    "a\\x20b": "a\\x20b",
    "données": "données",
    "\\x1b[2J\\r\\n\\t\\xff": "\x1b[2J\r\n\t\udcff",
}


def test_any_name_is_shown_safely_and_its_advice_runs_as_printed():
    with disks.null_disk("task") as disk, contextlib.ExitStack() as undo:
        for number, name in enumerate(ODD_NAMES.values()):
            named = "--manglename=none", "--", name
            uuid = f"--uuid=CRYPT-\x1b{number}-"
            run("dmsetup", "create", uuid, *named, stdin=disks.table_for(disk).line())
            undo.callback(run, "dmsetup", "remove", "--retry", *named)
        undo.callback(lambda: [rule.unlink() for rule in rules()])

        text = nostall_crypt("status")
        commands = [line for line in text.split("\n") if " crypt inline " in line]
        for command in commands:
            words = shlex.split(command)
            text += nostall_crypt(*words[words.index("crypt") + 1 :])
        assert text.replace("\n", "").isprintable()
        found = json.loads(nostall_crypt("status", "--json"))["volumes"]
        modes = {volume["name"]: volume["force_inline"] for volume in found}
        assert modes == dict.fromkeys(ODD_NAMES, True)


def test_what_cannot_be_switched_is_refused_with_the_cause():
    with (
        disks.null_disk("task") as disk,
        disks.volume("ours", disks.table_for(disk, "aes-cbc-eboiv", 32)),
        mapper.created("linear", f"0 8 linear {disk} 0\n"),
    ):
        for name, cause in {
            "ours": "IV generator can sleep",
            "linear": "not an open dm-crypt volume: choose from ours",
            "missing": "not an open dm-crypt volume: choose from ours",
        }.items():
            with pytest.raises(NostallError, match=cause):
                nostall_crypt("inline", name, "on", "--persist")
        assert (is_on(), rules()) == (False, [])


def test_a_rule_that_cannot_be_written_leaves_the_mode_alone(disk):
    with disks.luks_open(disk):
        run("mount", "-t", "tmpfs", "-o", "ro", "none", persist.RULES)
        try:
            with pytest.raises(NostallError, match="Read-only file system"):
                nostall_crypt("inline", "ours", "on", "--persist")
        finally:
            run("umount", persist.RULES)
        assert not is_on()


def test_persist_survives_a_reopen_and_a_boot(disk):
    with udev():
        with opened_beside_udev(disk):
            assert "udev is not running" not in nostall_crypt("inline", "ours", "on", "--persist")
            assert status()[0]["persistent"]
            nostall_crypt("inline", "ours", "off")
            assert not after_udev("change")
        with opened_beside_udev(disk, "renamed"):
            assert after_udev(name="renamed")

    # As an initramfs does, open it before the root file system's udev starts and replays "add".
    with disks.luks_open(disk), udev():
        assert not is_on()
        assert after_udev("add")
        nostall_crypt("inline", "ours", "off", "--persist")
        assert (after_udev(), rules()) == (False, [])


def test_off_stays_off_when_udev_has_yet_to_see_the_volume(disk):
    with disks.luks_open(disk):
        nostall_crypt("inline", "ours", "on", "--persist")
        with udev():
            nostall_crypt("inline", "ours", "off")
            assert not after_udev("change")


def test_a_rule_is_for_its_own_volume_alone():
    with disks.null_disk("task") as disk, udev():
        table = disks.table_for(disk)
        try:
            with disks.volume("ours", table):
                nostall_crypt("inline", "ours", "on", "--persist")
            with disks.volume("ours", table), disks.volume("ours2", table):
                assert (after_udev(), after_udev(name="ours2")) == (True, False)
        finally:
            rules()[0].unlink()


def test_looking_at_volumes_does_not_make_a_thin_pool_commit(disk):
    with (
        ram_disk(8) as ram,
        mapper.created("metadata", f"0 8192 linear {ram} 0\n") as metadata,
        mapper.created("data", f"0 4096 linear {ram} 8192\n") as data,
        mapper.created("pool", f"0 4096 thin-pool {metadata} {data} 128 0\n"),
        disks.luks_open(disk),
    ):
        run("dmsetup", "message", "pool", 0, "create_thin", 0)
        counts = Path(f"/sys/block/dm-{os.minor(metadata.stat().st_rdev)}/stat")

        def writes():
            return counts.read_text().split()[4]

        before = writes()
        assert status()[0]["name"] == "ours"
        assert list(volumes.of_host())
        assert writes() == before
        run("dmsetup", "status", "pool")
        assert writes() != before


OURS = {"no-read-workqueue", "no-write-workqueue"}
INTEGRITY = ("--integrity=hmac-sha256", "--integrity-no-wipe")


@pytest.mark.parametrize(
    ("made_with", "opened_with", "stored"),
    [
        ((), (), OURS),
        (("--label=x\nFlags: allow-discards",), ("--allow-discards",), set()),
        ((), ("--allow-discards", "--persistent"), {"allow-discards", *OURS}),
        (INTEGRITY, ("--integrity-no-journal", "--persistent"), {"no-journal", *OURS}),
    ],
    ids=["none", "in-use", "stored", "no-journal"],
)
def test_the_offered_refresh_changes_no_other_flag(made_with, opened_with, stored):
    with disks.null_disk("task") as disk:
        disks.luks_format(disk, 2, *made_with)
        with disks.luks_open(disk, *opened_with):
            device = devices.find("ours")
            before = replace(describe(device), stored_flags=header.stored_flags(device))
            run(*shlex.split(upstream_flags(before).command), stdin=disks.PASSPHRASE)
            assert set(describe(device).options) == {*before.options, *NO_WORKQUEUE}
        metadata = json.loads(run("cryptsetup", "luksDump", "--dump-json-metadata", disk))
    assert set(metadata["config"].get("flags", ())) == stored


def test_an_unpatched_kernel_is_offered_upstreams_flags(disk):
    with disks.luks_open(disk, "--allow-discards", "--persistent"):
        if is_on() is not None:
            pytest.skip("tests/lab runs this on the stock kernel")
        with pytest.raises(NostallError, match="no force_inline patch") as refusal:
            nostall_crypt("inline", "ours", "on", "--persist")
        volume, advice = status()
        assert (rules(), advice) == ([], ["upstream-flags", "sector-size"])
        assert volume["driver"].startswith(("xts-aes-aesni", "xts-aes-vaes"))
        run(*shlex.split(str(refusal.value).splitlines()[-1]), stdin=disks.PASSPHRASE)
        assert status()[0]["options"] == [
            "allow_discards",
            "no_read_workqueue",
            "no_write_workqueue",
        ]
    with disks.luks_open(disk):
        assert status()[0]["mode"] == "no_read_workqueue no_write_workqueue"

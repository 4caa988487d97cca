# SPDX-License-Identifier: GPL-2.0-only
"""Reading a volume's state, and deciding what to say of it."""

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from nostall.advice import own_command
from nostall.crypt import drivers, mapper, persist, switch, volume
from nostall.crypt.advice import advise, upstream_flags
from nostall.crypt.devices import Device
from nostall.crypt.table import NO_WORKQUEUE
from nostall.errors import NostallError

VOLUME = volume.Volume(
    name="data",
    kind="LUKS2",
    cipher="aes-xts-plain64",
    driver="xts-aes-vaes-avx2",
    sector_bytes=4096,
    options=(),
    rotational=False,
    force_inline=False,
    refusal=None,
    persistent=False,
    paths={},
)
BEST = replace(VOLUME, force_inline=True, persistent=True)
DEVICE = Device("data", f"CRYPT-LUKS2-{'ab' * 16}-data", Path("/sys/block/dm-0"))


@pytest.mark.parametrize(
    ("described", "has_aes", "codes"),
    [
        (BEST, True, []),
        (BEST, None, []),
        (BEST, False, ["cipher"]),
        (VOLUME, True, ["force-inline"]),
        (replace(VOLUME, options=NO_WORKQUEUE), True, []),
        (
            replace(VOLUME, options=NO_WORKQUEUE, sector_bytes=512),
            True,
            ["force-inline", "sector-size"],
        ),
        (replace(VOLUME, force_inline=None), True, ["upstream-flags"]),
        (replace(VOLUME, force_inline=None, options=NO_WORKQUEUE), True, []),
        (replace(VOLUME, force_inline=None, cipher="aes-cbc-eboiv"), None, []),
        (replace(VOLUME, rotational=True), True, ["rotational"]),
        (replace(VOLUME, refusal="it sleeps"), True, ["refused"]),
        (replace(BEST, options=("force_inline",)), True, ["table-option"]),
        (replace(BEST, driver="xts(ecb(aes-aesni))"), True, ["driver"]),
        (replace(BEST, driver="xts-aes-lib", driver_priority=110), True, ["driver"]),
        (replace(BEST, driver="xts-aes-lib", driver_priority=300), True, []),
        (replace(BEST, cipher="serpent-xts-plain64"), True, ["cipher"]),
        (replace(BEST, cipher="xchacha12,aes-adiantum-plain64"), False, []),
    ],
)
def test_advice(described, has_aes, codes):
    assert [each.code for each in advise(described, has_aes)] == codes


def test_a_trial_is_offered_only_where_the_mode_can_be_switched():
    def trials(**changes):
        return [each.trial for each in advise(replace(VOLUME, **changes), True) if each.trial]

    assert trials(name="a b") == [f"{own_command()} try --inline 'a b' -- COMMAND"]
    assert trials(rotational=True) == [f"{own_command()} try --inline data -- COMMAND"]
    assert not trials(rotational=True, force_inline=None)
    assert not trials(force_inline=None) + trials(force_inline=True) + trials(refusal="it sleeps")


def test_the_offered_command_keeps_other_flags_and_quotes_the_name():
    options = ("allow_discards", "sector_size:4096")
    odd = replace(VOLUME, name="a b;$(c)", options=options, stored_flags=("allow-discards",))
    assert shlex.split(upstream_flags(odd).command) == [
        *("cryptsetup", "refresh", "--allow-discards", "--perf-no_read_workqueue"),
        *("--perf-no_write_workqueue", "--persistent", "a b;$(c)"),
    ]
    assert "--persistent" not in upstream_flags(replace(VOLUME, kind="LUKS1")).command
    assert upstream_flags(replace(VOLUME, kind="PLAIN")).command is None


@pytest.mark.parametrize(
    ("options", "stored", "stores"),
    [
        ((), (), True),
        (("high_priority",), ("high_priority", "no-read-workqueue"), True),
        (("allow_discards",), (), False),
        ((), ("allow-discards",), False),
        ((), ("a-later-flag",), False),
        ((), None, False),
    ],
)
def test_flags_are_stored_only_if_no_other_would_change(options, stored, stores):
    offer = upstream_flags(replace(VOLUME, options=options, stored_flags=stored))
    assert ("--persistent" in offer.command, "crypttab" in offer.text) == (stores, not stores)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("", None),
        ("0 8 linear \n", None),
        ("0 8 crypt \n", (0, None, {})),
        (
            "0 8 linear\n8 8 crypt force_inline=on inline=1\n"
            "16 8 crypt force_inline=off inline=2\n",
            (8, False, {"inline": 3}),
        ),
    ],
)
def test_status_lines(text, status):
    assert mapper.InlineStatus.parse(text) == (status and mapper.InlineStatus(*status))


def test_a_driver_that_nobody_holds_is_not_the_volumes():
    entry = "name : xts(aes)\ndriver : {}\npriority : {}\nrefcnt : {}\n\n"
    listed = drivers.parse_drivers(entry.format("fast", 500, 1) + entry.format("slow", 100, 2))
    assert drivers.likeliest("xts(aes)", listed) == "slow"
    assert drivers.likeliest("cbc(aes)", listed) is None
    assert [drivers.priority(name, listed) for name in ("slow", "other", None)] == [100, None, None]


@pytest.mark.parametrize("testing", [0, 3, 10**6])
def test_loading_the_driver_waits_for_its_self_tests_but_not_for_ever(testing, monkeypatch):
    slept = []

    def registered():
        return [{"type": "skcipher"}, {"type": "larval" if sum(slept) < testing else "aead"}]

    monkeypatch.setattr(drivers.process, "run", lambda *_: "")
    monkeypatch.setattr(drivers.time, "sleep", slept.append)
    monkeypatch.setattr(drivers, "registered", registered)
    drivers.load_the_cpus_own()
    assert sum(slept) == min(testing, drivers.SELF_TEST_SECONDS)


@pytest.mark.parametrize("name", ['a", RUN+="b', "a*", "a|b", "a\\x20b", "a\nb"])
def test_a_name_that_is_syntax_to_udev_never_enters_a_rule(name):
    with pytest.raises(NostallError, match="cannot match the name"):
        persist.rule_text(replace(DEVICE, name=name, uuid=f"CRYPT-PLAIN-{name}"), "/sbin/dmsetup")
    luks = replace(DEVICE, name=name, uuid=DEVICE.uuid + name)
    assert persist.rule_text(luks, "/sbin/dmsetup") == persist.rule_text(DEVICE, "/sbin/dmsetup")


@pytest.mark.parametrize(("old", "new"), [(None, b"rule"), (b"rule", None)])
def test_a_switch_that_fails_puts_the_rule_back(old, new, tmp_path, monkeypatch):
    def refuse(*_):
        raise NostallError("refused")

    monkeypatch.setattr(persist, "RULES", tmp_path)
    monkeypatch.setattr(mapper, "set_inline", refuse)
    if old:
        persist.rule_path(DEVICE).write_bytes(old)
    with pytest.raises(NostallError, match="refused"):
        switch.carry_out(switch.Plan(DEVICE, mapper.InlineStatus(0, False, {}), True, old, new))
    assert [path.read_bytes() for path in tmp_path.glob("*.rules")] == ([old] if old else [])


def test_the_command_loads_no_lab_or_report_code():
    script = "import sys, nostall.cli.crypt; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"rich", "nostall_bench", "nostall.lab", "nostall.kernel"} & set(loaded)

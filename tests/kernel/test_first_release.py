# SPDX-License-Identifier: GPL-2.0-only
"""Release 0.1.0 itself, from the clone's history: what it stores and prints, against today's."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import disks
from booted import SERIES
from nostall.crypt import persist
from nostall.process import run
from real_udev import after_udev, opened_beside_udev, udev
from sysctl_host import LOCAL, blank_host, values_of

COMMIT = "5ce58f5"
CLONE = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(SERIES == "5.10", reason="0.1.0 did not support 5.10"),
]


def nostall(*words, **environment):
    command = sys.executable, "-m", "nostall", *map(str, words)
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Its `nostall`."""
    git = "git", "-c", f"safe.directory={CLONE}", "-C", CLONE
    if subprocess.run([*git, "cat-file", "-e", COMMIT], capture_output=True).returncode:
        pytest.skip(f"this copy has no commit {COMMIT}")
    folder = tmp_path_factory.mktemp("first")
    run(*git, "archive", f"--output={folder}/files.tar", COMMIT)
    run("tar", "--extract", "--file=files.tar", cwd=folder)

    def its_nostall(*words):
        return nostall(*words, PYTHONPATH=f"{folder}/tools:{folder}/bench")

    assert "doctor" not in its_nostall("--help"), "today's code ran instead"
    return its_nostall


@pytest.fixture
def disk():
    with disks.null_disk("hardirq") as made:
        disks.luks_format(made, 2, "--sector-size=512")
        yield made


def fields(value, path=""):
    """Each path in a JSON document."""
    if isinstance(value, dict):
        inner = (fields(item, f"{path}.{key}") for key, item in value.items())
    elif isinstance(value, list):
        inner = (fields(item, f"{path}[]") for item in value)
    else:
        inner = ()
    return {path}.union(*inner)


def assert_no_field_is_lost(first, command):
    then, now = (fields(json.loads(each(*command.split(), "--json"))) for each in (first, nostall))
    assert len(then) > 3
    assert then - now == set()


@pytest.mark.parametrize(
    "command",
    [
        "sysctl audit --all",
        f"sysctl check {LOCAL}/50-mine.conf",
        "sysctl size --rtt 300ms --rate 1Gbit",
        "trace collapse --duration 1",
        "trace connect --duration 1",
    ],
)
def test_its_json_fields_remain(first, command):
    with blank_host():
        (LOCAL / "50-mine.conf").write_text("net.ipv4.tcp_tw_recycle = 1\nvm.swappiness = 10\n")
        assert_no_field_is_lost(first, command)


def test_its_crypt_fields_and_its_metrics_remain(first, disk):
    def series(text):
        return {re.sub(r'="[^"]*"', "", name) for name in re.findall(r"(?m)^(\w.*) \S+$", text)}

    with disks.luks_open(disk):
        assert_no_field_is_lost(first, "crypt status")
        assert_no_field_is_lost(first, "trace crypt --duration 1")
        then = series(first("metrics"))
        assert then
        assert then - series(nostall("metrics")) == set()


def test_what_it_applied_is_upgraded_and_undone(first):
    limit = Path("/proc/sys/net/ipv4/tcp_collapse_max_bytes")
    with blank_host() as before:
        first("sysctl", "apply", "long-fat-path")
        assert int(limit.read_text()) == 6 << 20
        nostall("sysctl", "apply", "long-fat-path")
        assert int(limit.read_text()) == 1 << 20
        nostall("sysctl", "undo")
        assert int(limit.read_text()) == 6 << 20
        nostall("sysctl", "undo")
        assert (values_of(before), list(LOCAL.iterdir())) == (before, [])


def test_its_udev_rule_turns_inline_on_and_is_ours_to_remove(first, disk):
    with disks.luks_open(disk):
        first("crypt", "inline", "ours", "on", "--persist")
    (rule,) = persist.RULES.glob("*nostall*")
    with udev(), opened_beside_udev(disk):
        assert after_udev()
        assert json.loads(nostall("crypt", "status", "--json"))["volumes"][0]["persistent"]
        nostall("crypt", "inline", "ours", "off", "--persist")
        assert (after_udev(), rule.exists()) == (False, False)


def test_a_crypt_result_that_it_measured_gives_the_same_figures(first, tmp_path):
    result, then, now = (tmp_path / name for name in ("result.json", "then.csv", "now.csv"))
    small = "--disk=ram --pattern=randread --block-kib=4 --depth=1 --jobs=1 --sector-bytes=512"
    first("bench", "crypt", *small.split(), "--rounds=2", "--milliseconds=100", f"--out={result}")
    first("report", result, "--csv", then)
    nostall("report", result, "--csv", now)
    assert len(then.read_text().splitlines()) > 1
    assert set(then.read_text().splitlines()) - set(now.read_text().splitlines()) == set()

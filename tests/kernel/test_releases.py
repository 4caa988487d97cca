# SPDX-License-Identifier: GPL-2.0-only
"""Each release itself, from the clone's history: what it stores and prints, against today's."""

import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import disks
from booted import SERIES
from nostall.crypt import persist
from nostall.process import run
from nostall.sysctl.files import profiles
from real_udev import after_udev, opened_beside_udev, udev
from sysctl_host import LOCAL, blank_host, values_of

COMMITS = {"0.1.0": "5ce58f5", "0.2.0": "40be046"}
CLONE = Path(__file__).parents[2]

pytestmark = pytest.mark.long


def nostall(*words, **environment):
    command = sys.executable, "-m", "nostall", *map(str, words)
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode in (0, 1), done.stderr
    return done


@pytest.fixture(scope="module", params=COMMITS)
def version(request):
    if (request.param, SERIES) == ("0.1.0", "5.10"):
        pytest.skip("0.1.0 did not support 5.10")
    return request.param


@pytest.fixture(scope="module")
def released(version, tmp_path_factory):
    """Its `nostall`."""
    git, commit = ("git", "-c", f"safe.directory={CLONE}", "-C", CLONE), COMMITS[version]
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.skip(f"this copy has no commit {commit}")
    folder = tmp_path_factory.mktemp("released")
    run(*git, "archive", f"--output={folder}/files.tar", commit)
    run("tar", "--extract", "--file=files.tar", cwd=folder)
    environment = {"PYTHONPATH": f"{folder}/tools:{folder}/bench"}
    found = run(sys.executable, "-c", "import nostall; print(nostall.__file__)", env=environment)
    assert found.startswith(str(folder)), "today's code would run instead"
    return functools.partial(nostall, **environment)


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


def assert_no_field_is_lost(released, command):
    then, now = (each(*command.split(), "--json") for each in (released, nostall))
    had, has = (fields(json.loads(each.stdout)) for each in (then, now))
    assert len(had) > 3
    assert had - has == set()
    return then.returncode, now.returncode, had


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
def test_its_json_fields_remain(released, command):
    with blank_host():
        (LOCAL / "50-mine.conf").write_text("net.ipv4.tcp_tw_recycle = 1\nvm.swappiness = 10\n")
        then, now, _ = assert_no_field_is_lost(released, command)
    assert then == now


@pytest.mark.parametrize("command", ["flows", "doctor"])
def test_its_fields_for_a_connection_and_a_finding_remain(released, version, command, netns):
    if version == "0.1.0":
        pytest.skip(f"0.1.0 had no {command}")
    run("ip", "link", "set", "lo", "up")
    with contextlib.ExitStack() as stack:
        stack.enter_context(blank_host())
        (LOCAL / "50-mine.conf").write_text("vm.dirty_ratio = lots\n")
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        client = stack.enter_context(socket.create_connection(server.getsockname()))
        stack.enter_context(server.accept()[0])
        client.send(bytes(8 << 20), socket.MSG_DONTWAIT)
        then, now, had = assert_no_field_is_lost(released, f"{command} --duration 1")
    assert then == now == int(command == "doctor")
    assert {"flows": ".flows[].limit", "doctor": ".findings[].advice.command"}[command] in had


def test_its_crypt_fields_and_its_metrics_remain(released, disk):
    def series(done):
        names = re.findall(r"(?m)^(\w.*) \S+$", done.stdout)
        types = re.findall(r"(?m)^# TYPE .*", done.stdout)
        return {*types, *(re.sub(r'="[^"]*"', "", name) for name in names)}

    with disks.luks_open(disk), blank_host(), contextlib.ExitStack() as stack:
        run("ip", "netns", "add", "web")
        stack.callback(run, "ip", "netns", "delete", "web")
        (LOCAL / "50-mine.conf").write_text("vm.swappiness = 7\nvm.dirty_ratio = lots\n")
        assert_no_field_is_lost(released, "crypt status")
        assert_no_field_is_lost(released, "trace crypt --duration 1")
        then = series(released("metrics"))
        assert then
        assert then - series(nostall("metrics")) == set()


def test_what_it_applied_is_upgraded_and_undone(released, version):
    its_limit = {"0.1.0": 6 << 20, "0.2.0": 1 << 20}[version]
    limit = Path("/proc/sys/net/ipv4/tcp_collapse_max_bytes")
    with blank_host() as before:
        released("sysctl", "apply", "long-fat-path")
        assert int(limit.read_text()) == its_limit
        upgrade = nostall("sysctl", "apply", "long-fat-path").stdout
        assert int(limit.read_text()) == profiles.COLLAPSE_LIMIT_BYTES
        if "Nothing to change" not in upgrade:
            nostall("sysctl", "undo")
        assert int(limit.read_text()) == its_limit
        nostall("sysctl", "undo")
        assert (values_of(before), list(LOCAL.iterdir())) == (before, [])


def test_its_udev_rule_turns_inline_on_and_is_ours_to_remove(released, disk):
    with disks.luks_open(disk):
        released("crypt", "inline", "ours", "on", "--persist")
    (rule,) = persist.RULES.glob("*nostall*")
    with udev(), opened_beside_udev(disk):
        assert after_udev()
        assert json.loads(nostall("crypt", "status", "--json").stdout)["volumes"][0]["persistent"]
        nostall("crypt", "inline", "ours", "off", "--persist")
        assert (after_udev(), rule.exists()) == (False, False)


def test_a_crypt_result_that_it_measured_gives_the_same_figures(released, tmp_path):
    result, then, now = (tmp_path / name for name in ("result.json", "then.csv", "now.csv"))
    small = "--disk=ram --pattern=randread --block-kib=4 --depth=1 --jobs=1 --sector-bytes=512"
    released(
        "bench", "crypt", *small.split(), "--rounds=2", "--milliseconds=100", f"--out={result}"
    )
    released("report", result, "--csv", then)
    nostall("report", result, "--csv", now)
    assert len(then.read_text().splitlines()) > 1
    assert set(then.read_text().splitlines()) - set(now.read_text().splitlines()) == set()

# SPDX-License-Identifier: GPL-2.0-only
"""Many hosts' audits, summed up."""

import json
import os
import subprocess
import sys

import pytest

from sysctl_image import ETC, in_process, plant

USUAL = "vm.swappiness = 10\nkernel.panic = 5\n"


@pytest.fixture
def fleet(tmp_path):
    def add(name, text=USUAL, kernel="6.12", file=None):
        files = {"etc/hostname": f"# set at install\n{name}\n", f"{ETC}/a.conf": text}
        image = plant(tmp_path / "images" / (file or name), files)
        printed = in_process("audit", "--root", image, f"--kernel={kernel}", "--json").stdout
        (saved := tmp_path / f"{file or name}.json").write_text(printed)
        return saved

    return add


def summed(*given):
    done = in_process("summary", *given, "--json")
    return done.returncode, json.loads(done.stdout)


def test_an_audit_names_its_host(tmp_path):
    assert json.loads(in_process("audit", "--json").stdout)["host"] == os.uname().nodename
    assert json.loads(in_process("check", "conservative", "--json").stdout)["host"] is None


def test_findings_are_counted_by_kind_and_the_odd_hosts_are_named(fleet, tmp_path):
    for number in range(4):
        fleet(f"web{number}", USUAL + f"net.ipv4.conf.eth{number}.arp_ignore = 1\n")
    for name in ("db1", "db2"):
        fleet(name, "vm.swappiness = 1\nkernel.panic = 5s\nfs.file-max = 9999999\n")
    fleet("old", kernel="6.1")
    status, summary = summed(tmp_path)
    assert (status, len(summary["hosts"]), summary["failing"]) == (1, 7, ["db1", "db2"])
    assert summary["findings"][0] == {
        "severity": "error",
        "code": "rejected",
        "hosts": ["db1", "db2"],
        "subjects": {"kernel.panic": ["db1", "db2"]},
    }
    assert [
        (group["hosts"], [tuple(each.values()) for each in group["differences"]])
        for group in summary["differing"]
    ] == [
        (["old"], [("kernel", "6.1", "6.12", 6)]),
        (
            ["db1", "db2"],
            [
                ("fs.file-max", "9999999", None, 5),
                ("kernel.panic", None, "5", 5),
                ("vm.swappiness", "1", "10", 5),
            ],
        ),
    ]
    text = in_process("summary", tmp_path).stdout
    assert "error [rejected] on 2 hosts\n    kernel.panic: db1, db2\n" in text
    assert "    kernel.panic: not set, against 5 on 5 hosts\n" in text


def test_one_pipe_carries_many_and_clones_stay_apart(fleet):
    audits = b"".join(fleet("localhost", file=name).read_bytes() for name in "ab")
    command = [sys.executable, "-m", "nostall", "sysctl", "summary", "-", "--json"]
    done = subprocess.run(command, input=audits, capture_output=True)
    assert (done.returncode, len(set(json.loads(done.stdout)["hosts"]))) == (0, 2)


def test_an_audit_of_the_first_release_goes_by_its_files_name(fleet):
    document = json.loads((file := fleet("a", file="web\x1b")).read_text())
    del document["host"], document["waived"]
    file.write_text(json.dumps(document), encoding="utf-16")
    assert summed(file)[1]["hosts"] == ["web\\x1b"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it is empty"),
        ("ssh: no route to host", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not an audit"),
        ('{"format_version": 1, "flows": []}', "not an audit"),
        ('{"format_version": 1, "findings": [], "settings": {}, "kernel": 6}', "not an audit"),
        ('{"format_version": 2}', "newer nostall"),
    ],
    ids=range(7),
)
def test_a_host_that_gave_no_audit_is_no_all_clear(fleet, tmp_path, text, reason):
    fleet("good")
    bad = plant(tmp_path, {"bad.json": text}) / "bad.json"
    status, summary = summed(tmp_path)
    assert (status, summary["hosts"]) == (1, ["good"])
    assert reason in summary["unread"][0]["reason"]
    assert in_process("summary", bad).returncode == 2

# SPDX-License-Identifier: GPL-2.0-only
import datetime
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nostall import locks
from nostall.metrics.settings import sysctl_samples
from nostall.sysctl.audit import waivers
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import File
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from nostall.text import printable
from sysctl_image import ETC, audited, in_process, nostall, notes, plant, problems

HOST = ("--kernel=6.12", "--ram=64GiB")
WAIVERS = waivers.HOST_FILE.lstrip("/")
CONF = f"{ETC}/a.conf"
HUGE = "net.ipv4.tcp_rmem = 4096 131072 268435456\n"
LEGACY = HUGE + 'net.ipv4.tcp_tw_recycle = 1\nnot a line\nvm.swappiness = "1"\n'
MANUAL = (Path(__file__).parents[3] / "docs/audit.md").read_text()
# The manual's own example, of format 1, which must be read for ever.
(EXAMPLE,) = re.findall(r"(?s)```toml\n(.*?)```", MANUAL)
EMBEDDED = "".join(f"#nostall: {line}\n" for line in EXAMPLE.splitlines())


def waive(image, *words):
    return in_process("waive", "--root", image, *HOST, "--reason=Known", *words)


def test_only_new_findings_fail_wherever_the_old_lines_move(tmp_path):
    assert len(problems(audited(tmp_path, {CONF: LEGACY, f"{ETC}/b.txt": HUGE}))) == 5
    assert waive(tmp_path).returncode == 0
    moved = {CONF: "\n# moved\n" + LEGACY.replace(HUGE, "")}
    moved[f"{ETC}/z.conf"] = "net/ipv4/tcp_rmem=4096\t131072  268435456"
    report = audited(tmp_path, moved)
    assert (problems(report), len(report.waived)) == ([], 5)
    assert "stale-waiver" not in notes(report)

    changed = LEGACY.replace(HUGE, "").replace("recycle = 1", "recycle = 0") + "nor this\n"
    report = audited(tmp_path, {CONF: changed})
    assert problems(report) == ["not-an-assignment", "removed-key"]
    (stale,) = (finding for finding in report.findings if finding.code == "stale-waiver")
    assert (stale.key, stale.file) == ("net.ipv4.tcp_tw_recycle", waivers.HOST_FILE)


def test_the_manuals_commands_work(tmp_path, monkeypatch):
    monkeypatch.chdir(plant(tmp_path, {"legacy.conf": LEGACY}))
    lines = re.findall(r"(?m)^nostall sysctl \w+ legacy\.conf.* --waivers .*", MANUAL)
    write, check = (shlex.split(line, comments=True)[2:] for line in lines)
    assert in_process(*check[:2]).returncode == 1
    assert [in_process(*words).returncode for words in (write, check)] == [0, 0]
    assert ", 4 waived." in in_process(*check).stdout
    assert "Until the move to 6.12" in in_process(*check, "--all").stdout
    plant(tmp_path, {"legacy.conf": ""})
    done = in_process(*check)
    assert (done.returncode, done.stdout.count("[stale-waiver]")) == (0, 4)


@pytest.mark.parametrize(("day", "failing"), [("2099-12-31", False), ("2100-01-01", True)])
def test_a_waiver_holds_through_its_last_day(tmp_path, monkeypatch, day, failing):
    monkeypatch.setattr(waivers, "today", lambda: datetime.date.fromisoformat(day))
    report = audited(tmp_path, {CONF: HUGE, WAIVERS: EXAMPLE})
    assert (report.failed, "expired-waiver" in notes(report)) == (failing, failing)


def test_waive_renews_an_expired_one_and_keeps_the_file(tmp_path):
    mine = ("# mine\n" + EXAMPLE.replace("2099", "2001")).replace("\n", "\r\n").rstrip().encode()
    plant(tmp_path, {CONF: HUGE, WAIVERS: mine})
    assert waive(tmp_path, "--expires=2098-01-01").returncode == 0
    renewed = (tmp_path / WAIVERS).read_bytes()
    assert renewed.startswith(mine + b"\r\n")
    assert renewed.endswith(b"\r\nexpires = 2098-01-01\r\n")
    report = audited(tmp_path, {})
    assert (problems(report), notes(report)) == ([], ["stale-waiver"])
    assert "Nothing to waive" in waive(tmp_path).stderr
    assert (tmp_path / WAIVERS).read_bytes() == renewed


def test_waive_narrows_by_code_and_key_and_can_print(tmp_path):
    plant(tmp_path, {CONF: LEGACY + "net.ipv4.tcp_fack = 1\n"})
    for words, codes in (
        (["--code=no-effect", "--code=rejected"], ["rejected", "no-effect"]),
        (["--key=net/ipv4/tcp_rmem"], ["huge-without-limit"]),
    ):
        printed = nostall("waive", "--root", tmp_path, "--reason=x", "--waivers=-", *words).stdout
        assert [w.subject.code for w in waivers.parse(File("-", printed.encode()))] == codes
    assert not (tmp_path / WAIVERS).exists()


def test_the_hosts_file_is_readable_by_all(tmp_path):
    plant(tmp_path, {CONF: HUGE})
    umask = os.umask(0o077)
    try:
        waive(tmp_path)
    finally:
        os.umask(umask)
    file = tmp_path / WAIVERS
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent)] == [0o644, 0o755]


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--reason= "], "is empty"), (["--expires=2001-01-01"], "has passed"), (["a"], "not both")],
)
def test_waive_refuses_bad_options(tmp_path, words, cause):
    done = waive(plant(tmp_path, {CONF: HUGE}), *words)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (tmp_path / WAIVERS).exists()


def test_no_secret_reaches_a_waiver_or_the_json(tmp_path):
    secret = "1a2b3c4d-1a2b3c4d-1a2b3c4d-1a2b3c4d"
    keys = "net.ipv4.tcp_fastopen_kye", "net.ipv4.tcp_fastopen_key\xa0", "export TOKEN"
    text = "".join(f"{key} = {secret}\n" for key in keys) + secret
    waive(plant(tmp_path, {CONF: text.encode()}))
    report = audited(tmp_path, {})
    assert len(report.waived) == 4
    assert secret not in (tmp_path / WAIVERS).read_text() + json.dumps(report.as_json())


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(line=st.text('ab.=/ -"\\\t\x1b\xa0\U0001f600*'), reason=st.text().filter(str.strip))
def test_any_finding_and_any_reason_come_back(tmp_path_factory, line, reason):
    image = plant(
        tmp_path_factory.mktemp("image"), {CONF: f"vm.swappiness=x{line}\n{line}".encode()}
    )
    assert waive(image, f"--reason={reason}").returncode == 0
    report = audited(image, {})
    assert problems(report) == []
    assert {each.waiver.reason for each in report.waived} == {printable(reason)}


def test_a_files_own_waivers_hold_for_it_alone(tmp_path):
    assert problems(audited(tmp_path, {CONF: EMBEDDED + HUGE})) == []
    report = audited(tmp_path, {f"{ETC}/b.conf": HUGE})
    assert (problems(report), notes(report)) == (["huge-without-limit"], ["stale-waiver"])


def test_apply_takes_a_waived_warning_but_no_waived_error(tmp_path):
    image = plant(tmp_path / "image", {f"{ETC}/old.conf": ""})
    plant(tmp_path, {"huge.conf": HUGE, "bad.conf": "vm.swappiness = x\n"})

    def apply(name, *words):
        return in_process("apply", tmp_path / name, "--root", image, *words)

    plant(image, {WAIVERS: EXAMPLE.replace("2099", "2001")})
    refused = apply("huge.conf")
    assert (refused.returncode, "[expired-waiver]" in refused.stderr) == (1, True)
    plant(image, {WAIVERS: EXAMPLE})
    done = apply("huge.conf")
    assert (done.returncode, "a stall delays nobody" in " ".join(done.stdout.split())) == (0, True)
    assert "waiver" not in apply("conservative").stdout

    named = f"--waivers={tmp_path}/w.toml"
    assert in_process("waive", tmp_path / "bad.conf", "--reason=x", named).returncode == 0
    assert in_process("check", tmp_path / "bad.conf", named).returncode == 0
    assert apply("bad.conf", named).returncode == 1


def test_the_metrics_leave_out_what_is_waived(tmp_path, monkeypatch):
    image = plant(tmp_path / "image", {CONF: HUGE + "vm.swappiness = 1\n"})
    now = {"vm/swappiness": "60", "net/ipv4/tcp_rmem": "4096 131072 6291456"}
    monkeypatch.setattr(live, "PROC_SYS", str(plant(tmp_path / "proc", now)))
    monkeypatch.setattr(Target, "root", Root(image))

    def samples():
        found = sysctl_samples(Target(ram=64 << 30))
        return {label: sample.value for sample in found for label in sample.labels.values()}

    assert samples().items() >= {"warning": 1, "vm.swappiness": 1, "used": 0}.items()
    more = '[[waiver]]\ncode = "drift"\nkey = "vm.swappiness"\nreason = "x"\nvalue = {}\n'
    plant(image, {WAIVERS: EXAMPLE + more.format(1) + more.format(2)})
    assert samples().items() >= {"warning": 0, "used": 2, "stale": 1, "expired": 0}.items()
    assert ("vm.swappiness" in samples(), samples()["net.ipv4.tcp_rmem"]) == (False, 1)


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + EXAMPLE.replace("\n", "\r\n")).encode(),
        EXAMPLE.replace("2099-12-31", '"2099-12-31"').replace("4096 ", " 4096\t").encode(),
    ],
)
def test_a_file_as_people_save_it_works(tmp_path, content):
    assert len(audited(tmp_path, {CONF: HUGE, WAIVERS: content}).waived) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "", "names no format"),
        ("format_version = 1", "format_version = 2", "newer nostall"),
        ("[[waiver]]", "[waiver]", "Begin each one with"),
        ("[[waiver]]", "[[waivers]]", "Begin each one with"),
        ("expires", "expiry", "has the field `expiry`"),
        ("expires", "line", "has the field `line`"),
        ("2099-12-31", '"31/12/2099"', "expires on no date"),
        ("reason", "# reason", "has no reason"),
        ("value", "# value", "takes a value"),
        ('"huge-without-limit"', "7", "is not text"),
        ('"huge-without-limit"', "huge", "at line 4"),
        ("nobody", "caf\udce9", "not UTF-8"),
    ],
)
def test_faulty_waivers_waive_nothing_and_say_why(tmp_path, old, new, cause):
    content = EXAMPLE.replace(old, new).encode(errors="surrogateescape")
    embedded = b"".join(b"#nostall: " + line for line in content.splitlines(keepends=True))
    for files in ({CONF: embedded + HUGE.encode()}, {CONF: HUGE, WAIVERS: content}):
        report = audited(tmp_path, files)
        assert sorted(problems(report)) == ["bad-waivers", "huge-without-limit"]
        assert any(cause in finding.message for finding in report.findings)
    named = in_process("check", tmp_path / CONF, "--waivers", tmp_path / WAIVERS)
    for done in (named, waive(tmp_path)):
        assert (done.returncode, cause in done.stderr) == (2, True)
    assert (tmp_path / WAIVERS).read_bytes() == content


def test_waivers_written_at_once_all_stay(tmp_path):
    keys = [f"net.ipv4.tcp_made_up_{number}" for number in range(4)]
    plant(tmp_path, {f"{ETC}/a.conf": "".join(f"{key} = 1\n" for key in keys)})
    command = [sys.executable, "-m", "nostall", "sysctl", "waive", "--reason=x", "--root", tmp_path]
    (folder := tmp_path / "etc/nostall").mkdir()
    # Held until each has read the file, which is the worst case.
    with locks.held(folder, pytest.fail):
        children = [
            subprocess.Popen([*command, f"--key={k}"], stderr=subprocess.PIPE) for k in keys
        ]
        assert all(b"Waiting" in child.stderr.readline() for child in children)
    assert [child.communicate() and child.returncode for child in children] == [0] * len(keys)
    assert len(audited(tmp_path, {}).waived) == len(keys)

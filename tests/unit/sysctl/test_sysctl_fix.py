# SPDX-License-Identifier: GPL-2.0-only
"""`fix`, on images and on a user's own files."""

import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from killing import finishes
from nostall.sysctl.change import snapshots
from nostall.sysctl.files import disk
from sysctl_image import ETC, VENDOR, in_process, plant

MINE = f"{ETC}/50-mine.conf"
HOST = "--kernel=6.12", "--ram=64GiB"
LEGACY = Path(__file__).with_name("legacy-sysctl.conf")


def by_default(image, *words):
    return in_process("fix", "--root", image, *HOST, *words)


def fix(image, *words):
    return by_default(image, "--accept-all", *words)


def at_boot(image):
    settings = audit(image)["settings"]
    return {key: each["next_boot"] for key, each in settings.items() if each["next_boot"]}


def audit(image):
    return json.loads(in_process("audit", "--root", image, *HOST, "--json").stdout)


def faults(report):
    return Counter((f["code"], f["key"]) for f in report["findings"] if f["severity"] != "note")


def tree(image):
    """Every byte, link, mode and owner, apart from the snapshots."""
    files = (file for file in image.rglob("*") if file.is_symlink() or file.is_file())
    return {file: disk.read(file) for file in files if "var/lib/nostall" not in str(file)}


REPAIRS = {
    "vm.swappiness = 10 # low": "# low\nvm.swappiness = 10",
    "  vm.swappiness=10// low": "  # low\n  vm.swappiness=10",
    '-vm/swappiness\t=\t"10";': "-vm/swappiness\t=\t10",
    "vm.swappiness\xa0=\xa0\u201c10\u201d\u200b": "vm.swappiness = 10",
    "vm.swappiness = 010": "vm.swappiness = 10",
    "vm.swappiness: 10": "vm.swappiness = 10",
    "vm.swappiness 10 # low": "# low\nvm.swappiness = 10",
    '"vm.swappiness" = 10': "vm.swappiness = 10",
    "/proc/sys/vm/swappiness = 10": "vm.swappiness = 10",
    "echo 10 > /proc/sys/vm/swappiness": "vm.swappiness = 10",
    "sudo sysctl -w 'vm.swappiness=10'": "vm.swappiness = 10",
    "// vm.swappiness = 10": "# vm.swappiness = 10",
    "\xa0# remark": " # remark",
    "net.core.somaxconn = 65,535": "net.core.somaxconn = 65535",
    "net.core.rmem_max = 16MiB": "net.core.rmem_max = 16777216",
    "net.core.default_qdisc = 'fq'": "net.core.default_qdisc = fq",
    "net.ipv4.tcp_wmem = 4096, 16384, 8388608": "net.ipv4.tcp_wmem = 4096 16384 8388608",
    "net.ipv4.tcp_wmem = 8388608 16384 4096": "net.ipv4.tcp_wmem = 4096 16384 8388608",
    "net.ipv4.ip_local_port_range = 10240-65535": "net.ipv4.ip_local_port_range = 10240 65535",
    'kernel.core_pattern = "core.%p"': "kernel.core_pattern = core.%p",
    "net.ipv4.tcp_abc = 1": "# net.ipv4.tcp_abc = 1  # disabled: Linux no longer has this key",
    "vm.swappiness=1\nvm.swappiness=2": (
        "# vm.swappiness=1  # disabled: a later line sets this key\nvm.swappiness=2"
    ),
    "[tuning]": "# [tuning]",
}
DECISIONS = (
    "net.core.rmem_max = 16M",
    "net.core.rmem_max = 1.5",
    "net.ipv4.tcp_wmem = 4,096,000",
    "net.ipv4.tcp_wmem = 4096 16777216 1677721",
    "net.ipv4.tcp_fin_timeout = 30s",
    "net.ipv4.tcp_fin_timout = 30",
    "vm.swappiness = 1; vm.dirty_ratio = 5",
    "vm.swappiness is what we need",
    "vm.swappiness = 1\nvm.swappiness = lots",
    "kernel.core_pattern = |/bin/keep # all",
    "sysctl -w net.ipv4.tcp_fastopen_key=c0ffee-2-3-4",
)
HARMFUL = (
    'net.ipv4.tcp_rmem = "4096 131072 536870912"',
    'net.ipv4.tcp_wmem = "16777216"',
    'kernel.modules_disabled = "1"',
    "sysctl -w net.core.rmem_max=16M",
)


@pytest.mark.parametrize("line", REPAIRS)
def test_what_has_one_right_answer_is_repaired_in_its_place(tmp_path, line):
    around = "# before\r\nkernel.panic = 5\r\n{}\r\n\r\n; after"
    plant(tmp_path, {MINE: around.format(line.replace("\n", "\r\n")).encode()})
    assert fix(tmp_path).returncode == 0
    wanted = around.format(REPAIRS[line].replace("\n", "\r\n"))
    assert (tmp_path / MINE).read_bytes() == wanted.encode()


@pytest.mark.parametrize("line", DECISIONS)
def test_what_has_two_is_left(tmp_path, line):
    before = tree(plant(tmp_path, {MINE: line.encode()}))
    done = fix(tmp_path)
    assert (done.returncode, tree(tmp_path)) == (1, before)
    assert "Left for you to decide" in done.stdout
    assert "c0ffee" not in done.stdout


@pytest.mark.parametrize("line", HARMFUL)
def test_a_repair_that_would_make_the_audit_worse_is_refused_alone(tmp_path, line):
    plant(tmp_path, {MINE: f'{line}\nvm.swappiness = "10"\n'})
    done = fix(tmp_path)
    assert (done.returncode, done.stdout.count("Refused: repairing")) == (1, 1)
    assert (tmp_path / MINE).read_text() == f"{line}\nvm.swappiness = 10\n"


def test_a_dead_line_is_not_brought_to_life_over_another_file(tmp_path):
    files = {f"{ETC}/10-a.conf": "vm.swappiness = 1\n", MINE: "sysctl -w vm.swappiness=2\n"}
    before = tree(plant(tmp_path, files))
    assert "[overridden]" in fix(tmp_path).stdout
    assert tree(tmp_path) == before


@pytest.mark.parametrize(
    "saved", [lambda t: t.encode("utf-16"), lambda t: t.encode("utf-8-sig"), str.encode]
)
def test_a_file_is_saved_as_the_loaders_read_it(tmp_path, saved):
    plant(tmp_path, {MINE: saved("vm.swappiness = 10\r# caf\xe9\rkernel.panic = 5\r")})
    assert fix(tmp_path).returncode == 0
    assert (
        tmp_path / MINE
    ).read_bytes() == "vm.swappiness = 10\n# caf\xe9\nkernel.panic = 5\n".encode()


@pytest.mark.parametrize(
    ("files", "change"),
    [
        ({MINE: "kernel.randomize_va_space: 0"}, "kernel.randomize_va_space: not set -> 0"),
        (
            {MINE: "net.ipv4.ip_forward = 1\necho 0 > /proc/sys/net/ipv4/ip_forward"},
            "net.ipv4.ip_forward: 1 -> 0",
        ),
        ({MINE: "net.ipv4.ping_group_range = 1, 0"}, "net.ipv4.ping_group_range: not set -> 1 0"),
        ({"etc/sysctl.conf": "kernel.sysrq = 1"}, "kernel.sysrq: not set -> 1"),
        ({MINE: "kernel.sysrq = 1".encode("utf-16")}, "kernel.sysrq: not set -> 1"),
        ({MINE: "kernel.sysrq = 1".encode("utf-8-sig")}, "kernel.sysrq: not set -> 1"),
        ({MINE: "vm.swappiness = 010"}, "vm.swappiness: 8 -> 10"),
        ({MINE: "vm.dirty_bytes = 50,000,000"}, "vm.dirty_bytes: not set -> 50000000"),
    ],
)
def test_a_value_changes_only_when_its_key_is_accepted(tmp_path, files, change):
    other = {f"{ETC}/other.conf": "kernel.panic = 5 # kept\nkernel.panic_on_oops: 1\n"}
    before, key = at_boot(plant(tmp_path, files | other)), change.partition(":")[0]
    done = by_default(tmp_path)
    assert (done.returncode, at_boot(tmp_path)) == (1, before)
    assert f"    {change}\n" in done.stdout.partition("Not repaired")[2]
    assert (tmp_path / ETC / "other.conf").read_text().startswith("# kept\n")
    by_default(tmp_path, "--accept", key)
    assert at_boot(tmp_path) == before | {key: change.partition("-> ")[2]}


def test_a_whole_file_comes_to_life_only_once_each_of_its_keys_is_accepted(tmp_path):
    plant(tmp_path, {"etc/sysctl.conf": "kernel.sysrq = 1\nkernel.panic = 5\n"})
    by_default(tmp_path, "--accept=kernel.panic")
    assert at_boot(tmp_path) == {}
    by_default(tmp_path, "--accept=kernel.panic", "--accept=kernel/sysrq")
    assert at_boot(tmp_path) == {"kernel.panic": "5", "kernel.sysrq": "1"}


def test_a_line_for_an_interface_that_is_away_is_a_change_too(tmp_path):
    mine = plant(tmp_path, {"a.conf": "net.ipv4.conf.away9.log_martians: 1\n"}) / "a.conf"
    done = in_process("fix", mine, "--dry-run")
    assert "log_martians: not set -> 1, once the key exists" in done.stdout
    assert "Nothing was changed" in done.stdout


def test_at_a_terminal_each_line_is_asked_about_once(tmp_path):
    plant(tmp_path, {MINE: "kernel.sysrq: 1\nvm.swappiness: 10\nkernel.panic: 5\n"})
    terminal, its_end = os.openpty()
    os.write(terminal, b"n\ny\n\n")
    command = [sys.executable, "-m", "nostall", "sysctl", "fix", "--root", tmp_path, *HOST]
    assert subprocess.run(command, stdin=its_end, stdout=its_end, timeout=120).returncode == 1
    os.close(its_end)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as output:
        while True:
            shown += output.read(4096)
    assert (shown.count(b"Make this repair?"), at_boot(tmp_path)) == (3, {"vm.swappiness": "10"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rc.local", "#!/bin/sh\necho 10 > /proc/sys/vm/swappiness\n"),
        ("tune", "sysctl -w vm.swappiness=10\nsysctl -w kernel.panic=5\n"),
        ("tune.conf", "if true; then\nsysctl -w vm.swappiness=10\nfi\n"),
        ("vars.yml", "vm.swappiness: 10\n"),
        ("play", "- hosts: all\n  vars:\n    vm.swappiness: 10\n"),
        ("tuned.conf", "[main]\n[sysctl]\nvm.swappiness=10\nkernel.panic=5\n"),
        ("nginx.conf", "worker_processes 2;\nevents {\n}\n"),
        (MINE, "#!/bin/sh\nsysctl -w vm.swappiness=10\n"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_as_it_is(tmp_path, name, text):
    before = tree(plant(tmp_path, {name: text, "etc/os-release": ""}))
    done = fix(tmp_path, tmp_path / name)
    assert (done.returncode, "not like a sysctl file" in done.stderr) == (1, True)
    fix(tmp_path)
    assert tree(tmp_path) == before


def test_a_misspelt_key_needs_the_flag(tmp_path):
    plant(tmp_path, {MINE: "vm.swapiness = 10\n"})
    assert "--guess" in fix(tmp_path).stdout
    assert "vm.swappiness: not set -> 10" in fix(tmp_path, "--guess").stdout
    assert (tmp_path / MINE).read_text() == "vm.swappiness = 10\n"


def test_packaged_and_waived_lines_and_other_files_are_left_alone(tmp_path):
    dead = 'vm.swappiness = "10"\n'
    digest = subprocess.run(["md5sum"], input=dead, capture_output=True, text=True).stdout[:32]
    waiver = 'format_version = 1\n[[waiver]]\ncode="removed-key"\nkey="net.ipv4.tcp_abc"\n'
    files = {
        f"{VENDOR}/10-a.conf": dead,
        f"{ETC}/20-conffile.conf": dead,
        "var/lib/dpkg/status": f"Conffiles:\n /{ETC}/20-conffile.conf {digest}\n",
        f"{ETC}/30-link.conf": "-> /usr/share/a/b.conf",
        "usr/share/a/b.conf": dead,
        f"{ETC}/40-mask.conf": "-> /dev/null",
        MINE: "net.ipv4.tcp_abc = 1\n",
        "etc/nostall/waivers.toml": waiver + 'value="1"\nreason="For the old kernel"\n',
        "etc/motd": "Welcome\n",
    }
    before = tree(plant(tmp_path, files))
    assert "/usr/share/a/b.conf is a package's" in fix(tmp_path).stdout
    assert "left alone" in fix(tmp_path, f"/{VENDOR}").stdout
    assert fix(tmp_path, "/etc/motd").returncode == 1
    assert tree(tmp_path) == before


def test_only_the_named_file_is_repaired_and_only_in_the_image(tmp_path):
    outside = plant(tmp_path, {"a.conf": "vm.swappiness 1\n"}) / "a.conf"
    image = plant(
        tmp_path / "image", {MINE: "vm.swappiness 1\n", f"{ETC}/b.conf": "kernel.panic 1"}
    )
    before = tree(tmp_path)
    assert fix(image, outside).returncode == 2
    assert (fix(image, "--dry-run").returncode, tree(tmp_path)) == (0, before)
    for name in (image / MINE, f"/{MINE}"):
        assert fix(image, name).returncode == 0
        assert [file for file, entry in tree(tmp_path).items() if entry != before[file]] == [
            image / MINE
        ]
        in_process("undo", "--root", image)


def test_an_ordinary_user_repairs_a_file_of_their_own_and_takes_that_back(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 4321)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    mine = plant(tmp_path, {"mine.conf": "vm.swappiness 1\n"}) / "mine.conf"
    assert in_process("fix", mine, "--accept-all", *HOST).returncode == 0
    assert mine.read_text() == "vm.swappiness = 1\n"
    assert in_process("undo").returncode == 0
    assert mine.read_text() == "vm.swappiness 1\n"
    assert "needs root" in in_process("undo").stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's link")
def test_neither_fix_nor_undo_follows_another_users_link(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "FOLDER", str(tmp_path / "state"))
    plant(tmp_path, {"home/a/x.conf": "vm.swappiness 1\n", "roots/x.conf": "vm.swappiness 2\n"})
    assert in_process("fix", tmp_path / "home/a/x.conf", "--accept-all", *HOST).returncode == 0
    (tmp_path / "home/a").rename(tmp_path / "home/b")
    plant(tmp_path, {"home/a": "-> ../roots"})
    for name in ("home", "home/a"):
        os.lchown(tmp_path / name, 4321, -1)
    for words in (["undo", "--force"], ["fix", tmp_path / "home/a/x.conf", *HOST]):
        assert "another user's link" in in_process(*words).stderr
    assert (tmp_path / "roots/x.conf").read_text() == "vm.swappiness 2\n"


def test_a_pipe_is_repaired_to_standard_output():
    command = [sys.executable, "-m", "nostall", "sysctl", "fix", "-", "--accept-all", *HOST]
    done = subprocess.run(command, input=b"# \xe9\nvm.swappiness 1\n", capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"# \xe9\nvm.swappiness = 1\n")
    assert b"vm.swappiness: not set -> 1" in done.stderr


@pytest.mark.parametrize("linked", [True, False], ids=["Debian 12", "Debian 13"])
def test_a_legacy_file_reaches_a_clean_audit_with_five_decisions(tmp_path, linked):
    assert len(LEGACY.read_text().splitlines()) == 80
    plant(tmp_path, {"etc/sysctl.conf": LEGACY.read_bytes(), f"{ETC}/README": ""})
    plant(tmp_path, {f"{ETC}/99-sysctl.conf": "-> ../sysctl.conf"} if linked else {})
    print(sum(faults(audit(tmp_path)).values()), "errors and warnings at first")
    assert fix(tmp_path).returncode == 1
    text = (tmp_path / "etc/sysctl.conf").read_text()
    for old, new in (("= 16M\n", "= 16777216\n"), ("= 30s", "= 30"), ("_interval", "_intvl")):
        text = text.replace(old, new)
    plant(tmp_path, {"etc/sysctl.conf": text, "etc/modules-load.d/a.conf": "nf_conntrack\n"})
    done = fix(tmp_path, "--guess")
    assert (done.returncode, faults(audit(tmp_path))) == (0, {}), done.stdout
    comments = [line for line in LEGACY.read_text().splitlines() if line.startswith("#")]
    kept = (tmp_path / "etc/sysctl.conf").read_text().splitlines()
    assert [line for line in kept if line in comments] == comments


def random_host(seed):
    rng = random.Random(seed)
    lines = [*REPAIRS, *DECISIONS, *HARMFUL, "", "# a remark", "vm.swappiness = 5"]
    lines += ["vm.dirty_bytes 99999999", "vm.dirty_ratio = 5", "net.ipv4.conf.*.arp_ignore = '1'"]
    lines += ["net.ipv4.conf.lo.arp_ignore: 2", "net.ipv4.ip_forward = 1 # router"]
    files = {f"{ETC}/README": ""}
    for name in rng.sample([MINE, f"{ETC}/z.conf", f"{VENDOR}/a.conf", "etc/sysctl.conf"], 3):
        text = "".join(f"{line}\n" for line in rng.choices(lines, k=rng.randint(1, 6)))
        text = text.replace("\n", rng.choice(["\n"] * 5 + ["\r\n", "\r"]))
        files[name] = text.encode(rng.choice(["utf-8"] * 5 + ["utf-8-sig", "utf-16"]))
    if rng.random() < 0.4:
        files[f"{ETC}/99-sysctl.conf"] = "-> ../sysctl.conf"
    if rng.random() < 0.3:
        files["etc/ufw/ufw.conf"] = "ENABLED=yes\n"
        files["etc/default/ufw"] = "IPT_SYSCTL=/etc/ufw/sysctl.conf\n"
        files["etc/ufw/sysctl.conf"] = "net/ipv4/ip_forward=0\nvm/swappiness=10\n"
        files["etc/systemd/system/multi-user.target.wants/ufw.service"] = ""
    return files, ["--guess"] * (rng.random() < 0.5)


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(n, marks=pytest.mark.long) for n in range(30, 300))]
)
def test_on_any_host_it_shows_all_does_no_harm_settles_and_can_be_undone(tmp_path, seed):
    files, flags = random_host(seed)
    plant(tmp_path, files)
    for file in tmp_path.glob(f"{ETC}/[5z]*"):
        file.chmod(0o640)
    before, kept = tree(tmp_path), at_boot(tmp_path)
    by_default(tmp_path, *flags)
    assert at_boot(tmp_path) == kept
    assert "Repaired" not in by_default(tmp_path, *flags).stdout
    in_process("undo", "--root", tmp_path)
    old = audit(tmp_path)
    shown = fix(tmp_path, *flags).stdout
    after, new = tree(tmp_path), audit(tmp_path)
    assert "c0ffee" not in shown
    for key, loader in itertools.product(
        {*old["settings"], *new["settings"]}, ("next_boot", "procps")
    ):
        was, now = (report["settings"].get(key, {}).get(loader) for report in (old, new))
        if was != now:
            value = re.escape(now) if now else ".*"
            assert re.search(rf"(?m)^    {re.escape(key)}: .* -> {value}(,|$)", shown), key
    assert not faults(new).keys() - faults(old).keys()
    assert all(after[file] == before[file] for file in before if VENDOR in str(file))

    assert "Repaired" not in fix(tmp_path, *flags).stdout
    assert tree(tmp_path) == after
    assert in_process("undo", "--root", tmp_path).returncode == 0
    assert tree(tmp_path) == before


@pytest.mark.parametrize(("victim", "then"), [("fix", "undo"), ("fix", "fix"), ("undo", "undo")])
def test_a_kill_at_any_point_loses_nothing(tmp_path, victim, then):
    plant(tmp_path, {MINE: "vm.swappiness 1\n", "etc/sysctl.conf": "kernel.panic = '5'\n"})
    before = tree(tmp_path)
    fix(tmp_path)
    after = tree(tmp_path)
    undo = "undo", "--root", tmp_path
    in_process(*undo)
    fixing, halfway = ("fix", "--accept-all", "--root", tmp_path, *HOST), 0
    for point in itertools.count():
        if victim == "undo":
            fix(tmp_path)
        done = finishes(lambda: in_process(*undo if victim == "undo" else fixing).returncode, point)
        found = tree(tmp_path)
        halfway += found not in (before, after)
        assert all(found[file] in (before[file], after[file]) for file in before)
        if then == "fix":
            assert (fix(tmp_path).returncode, tree(tmp_path)) == (0, after), point
        assert (in_process(*undo).returncode, tree(tmp_path)) == (0, before), point
        if done:
            break
    assert halfway >= 5

# SPDX-License-Identifier: GPL-2.0-only
"""audit and check on images of hosts. tests/kernel holds the model to the real loaders."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nostall.sysctl.audit import auditing, display, findings
from nostall.sysctl.files import profiles
from nostall.sysctl.files.root import MAX_FILE_BYTES, Root
from nostall.sysctl.files.sources import File, Sources
from nostall.sysctl.host.facts import Target
from nostall.sysctl.predict.prediction import predict
from sysctl_image import ETC, VENDOR, as_json, audited, nostall, notes, plant, problems

RMEM = "net.ipv4.tcp_rmem"
MODULES = "lib/modules/6.12.99-amd64"


@pytest.mark.parametrize(
    ("line", "next_boot", "code", "words"),
    [
        (f"{RMEM} = 8192 262144 512M", "8192 262144 6291456", "half-applied", "no units"),
        (f"{RMEM} = 8192 262144 2147483648", "8192 262144 6291456", "half-applied", "range"),
        (f"{RMEM} = 16777216", "16777216 131072 6291456", "too-few-fields", "not the maximum"),
        (f"{RMEM} = 9000000 8192 8000000", "9000000 8192 8000000", "falling-order", "rising"),
        (f'{RMEM} = "4096 8192 8000000"', None, "rejected", "Quotes"),
        (f"{RMEM} = 4096 8192 33554433", "4096 8192 33554433", "huge-without-limit", "32 MiB"),
        ("net.ipv4.tcp_notsent_lowat = 0131072", "45626", "misread", "octal"),
        ("net.ipv4.tcp_notsent_lowat = -1", None, "rejected", "0 to 4294967295"),
        ("net.core.rmem_max = 16000 KB", "16000", "misread", "no units"),
        ("net.core.default_qdisc = fq # why", None, "rejected", "line of its own"),
        ("kernel.core_pattern = core # why", "core # why", "misread", "line of its own"),
        ("net.ipv4.tcp_congestion_control = bbr3", None, "algorithm-missing", "cubic"),
        ("net.ipv4.ip_local_port_range = 1000 65535", None, "rejected", "unprivileged_port"),
        ("net.ipv4.tcp_tw_recycle = 1", None, "removed-key", "4.12"),
        ("net.ipv4.tcp_rto_max_ms = 2000", None, "missing-key", "yet"),
        ("net.ipv4.tcp_rmen = 1", None, "misspelt-key", f"Write {RMEM}."),
        ("net.ipv4.somaxconn = 1", None, "misspelt-key", "Write net.core.somaxconn."),
        ("fs.file_max = 1", None, "misspelt-key", "Write fs.file-max."),
        ("sysctl -w vm.swappiness=1", None, "malformed-key", "only vm.swappiness"),
        ("vm.swappiness\u00a0= 1", None, "malformed-key", "no-break space"),
        ("\ufeffvm.swappiness = 1", None, "byte-order-mark", "UTF-8"),
        ("net.ipv4.udp_mem = 1 2 536870912", "1 2 536870912", "beyond-ram", "pages"),
        ("net.netfilter.nf_conntrack_max = 9", None, "module-not-loaded", "modules-load.d"),
    ],
)
def test_a_bad_line(tmp_path, line, next_boot, code, words):
    report = audited(tmp_path, {f"{ETC}/a.conf": f"{line}\n"})
    assert [setting.next_boot for setting in report.settings.values()] == [next_boot]
    assert problems(report) == [code]
    assert report.findings[0][3:5] == ("/etc/sysctl.d/a.conf", 1)
    assert words in report.findings[0].message


@pytest.mark.parametrize(
    ("line", "kernel", "note"),
    [
        ("net.ipv4.tcp_adv_win_scale = -2", "6.6", "no-effect"),
        ("-net.ipv4.tcp_tw_recycle = 1", "6.12", "removed-key"),
        ("vm.swappiness = 1 # why", "6.12", "ignored-text"),
        (f"{RMEM} = 4096 87380 16777216", "6.16", "below-default"),
        ("net.core.somaxconn = 9000", "6.12", "not-in-containers"),
    ],
)
def test_a_harmless_line_is_a_note(tmp_path, line, kernel, note):
    report = audited(tmp_path / "new", {f"{ETC}/a.conf": line}, kernel)
    assert (problems(report), notes(report)) == ([], [note])
    if kernel != "6.12":
        assert note not in notes(audited(tmp_path / "old", {f"{ETC}/a.conf": line}, "6.1"))


def test_the_json_names_the_winner_and_the_losers(tmp_path):
    files = {
        f"{VENDOR}/10-vendor.conf": "net.core.somaxconn = 1000\n",
        f"{ETC}/20-mine.conf": "# mine\nnet/core/somaxconn = 2000\nabi.unheard_of = some  text\n",
        f"{ETC}/9-late.conf": "net.core.somaxconn = 0x100\n",
        "etc/sysctl.conf": "net.core.somaxconn = 4000\n",
    }
    report = as_json("audit", "--root", plant(tmp_path, files), "--kernel", "6.12")
    assert report["format_version"] == 1
    assert report["settings"]["net.core.somaxconn"] == {
        "next_boot": "256",
        "source": "/etc/sysctl.d/9-late.conf:1",
        "overridden": ["/usr/lib/sysctl.d/10-vendor.conf:1", "/etc/sysctl.d/20-mine.conf:2"],
        "live": None,
        "procps": "4000",
        "container": "4096",
        "verified": True,
    }
    unknown = report["settings"]["abi.unheard_of"]
    assert (unknown["next_boot"], unknown["verified"]) == ("some text", False)
    assert [(f["severity"], f["code"], f["file"]) for f in report["findings"]][:2] == [
        ("warning", "loaders-disagree", "/etc/sysctl.conf"),
        ("warning", "overridden", "/etc/sysctl.d/20-mine.conf"),
    ]
    assert nostall("audit", "--root", tmp_path).returncode == 1


def test_to_procps_a_pattern_with_a_stray_separator_beats_a_keys_own_line(tmp_path):
    text = "net.ipv4.conf.all.rp_filter = 1\n/net/ipv4/conf/*/rp_filter = 2\n"
    setting = audited(tmp_path, {f"{ETC}/a.conf": text}).settings["net.ipv4.conf.all.rp_filter"]
    assert (setting.next_boot, setting.procps) == ("1", "2")


def test_files_that_no_loader_reads(tmp_path):
    setting = "vm.swappiness = 1\n"
    files = {
        f"{ETC}/99-tuning": setting,
        f"{ETC}/a.conf.dpkg-old": setting,
        f"{ETC}/README.sysctl": "Files here are read at boot.\n",
        f"{ETC}/masked.conf": "-> /dev/null",
        f"{VENDOR}/masked.conf": setting,
    }
    report = audited(tmp_path, files)
    assert (problems(report), notes(report)) == (["never-read"], ["never-read", "hidden-file"])
    assert not report.settings


def test_what_distributions_ship_and_overriding_it_give_no_warning(tmp_path):
    packaged = "vm.swappiness = 10\n"
    digest = hashlib.md5(packaged.encode()).hexdigest()
    files = {
        f"{VENDOR}/50-default.conf": "kernel.sysrq = 0x01b6\nnet.ipv4.conf.default.rp_filter = 2\n"
        "net.ipv4.conf.*.rp_filter = 2\n-net.ipv4.conf.all.rp_filter\n"
        "-net.ipv4.ping_group_range = 0 2147483647\n-net.core.default_qdisc = fq_codel\n"
        "net.ipv4.conf.*.accept_source_route = 0\n-net.ipv4.conf.all.accept_source_route\n"
        "kernel.unprivileged_userns_clone=1\n",
        f"{ETC}/30-packaged.conf": packaged,
        "var/lib/dpkg/status": f"Conffiles:\n /etc/sysctl.d/30-packaged.conf {digest}\n",
        f"{ETC}/99-sysctl.conf": "-> ../sysctl.conf",
        "etc/sysctl.conf": "kernel.sysrq = 0\nvm.swappiness = 1\n",
        "lib": "-> usr/lib",
    }
    report = audited(tmp_path, files)
    assert (problems(report), notes(report)) == ([], ["overridden"] * 2)
    assert report.settings["net.ipv4.conf.lo.rp_filter"].next_boot == "2"
    assert report.settings["net.ipv4.conf.all.rp_filter"].next_boot is None


@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12", "7.3"])
def test_our_profiles_give_no_warning_alone_or_together(kernel):
    target = Target(Root.empty(), kernel, 16 << 30)
    for names in (*([name] for name in profiles.FILE_NAMES), profiles.FILE_NAMES):
        assert problems(auditing.check(names, target)) == []
    assert sorted(map(profiles.file_of, profiles.FILE_NAMES)) == sorted(profiles.folder().iterdir())
    assert "patch" in profiles.file_of("long-fat-path").read_text().splitlines()[0]


def test_one_large_socket_can_reach_tcp_mem_pressure():
    report = auditing.check(["long-fat-path"], Target(Root.empty(), "6.12", 8 << 30))
    assert problems(report) == ["beyond-tcp-mem"] * 2


def test_the_kernel_and_its_modules_come_from_the_image(tmp_path):
    files = {
        f"{MODULES}/modules.dep": "kernel/net/ipv4/tcp_bbr.ko.xz:\n"
        "kernel/net/netfilter/nf_conntrack.ko.xz:\n"
        "kernel/net/netfilter/nf_nat.ko.xz: kernel/net/netfilter/nf_conntrack.ko.xz\n",
        "lib/modules/6.1.0-9-amd64/modules.dep": "",
        "boot/config-6.12.99-amd64": "CONFIG_HZ=250\n",
        "etc/modules-load.d/nat.conf": "nf_nat\n",
        f"{ETC}/a.conf": "net.ipv4.tcp_congestion_control = bbr\nnet.core.default_qdisc = fq\n"
        "net.netfilter.nf_conntrack_max = 9000\nnet.core.netdev_budget_usecs = 5000\n",
    }
    report = audited(tmp_path, files, kernel=None)
    assert report.kernel == "6.12"
    assert [(f.code, f.line) for f in report.findings[:2]] == [
        ("algorithm-missing", 2),
        ("rejected", 4),
    ]
    assert len(problems(report)) == 2


@pytest.mark.parametrize(("reapply", "expected"), [(1, []), (0, ["owned-by-tuned"])])
def test_daemons_that_own_a_key(tmp_path, reapply, expected):
    files = {
        f"{ETC}/a.conf": "vm.swappiness = 1\nnet.core.netdev_max_backlog = 5000\n",
        "etc/tuned/active_profile": "mine\n",
        "etc/tuned/tuned-main.conf": f"reapply_sysctl = {reapply}\n",
        "etc/tuned/mine/tuned.conf": "[main]\ninclude=base\n",
        "usr/lib/tuned/base/tuned.conf": "[main]\ninclude=mine\n[sysctl]\nvm.swappiness=10\n",
        "etc/systemd/system/multi-user.target.wants/bpftune.service": "-> /nowhere",
    }
    report = audited(tmp_path, files)
    assert problems(report) == [*expected, "owned-by-bpftune"]
    assert "owned-by-tuned" in problems(report) + notes(report)


def test_links_stay_inside_the_root(tmp_path):
    (tmp_path / "outside").write_text("vm.swappiness = 99\n")
    files = {
        f"{ETC}/a.conf": f"-> {tmp_path}/outside",
        f"{ETC}/b.conf": "-> ../../../outside",
        "outside": "vm.swappiness = 1\n",
    }
    setting = audited(tmp_path / "image", files).settings["vm.swappiness"]
    assert (setting.next_boot, setting.overridden) == ("1", [])


def test_what_cannot_be_read_is_named_and_the_rest_is_audited(tmp_path):
    plant(tmp_path, {f"{ETC}/loop.conf": "-> loop.conf", f"{ETC}/large.conf": ""})
    os.truncate(tmp_path / ETC / "large.conf", MAX_FILE_BYTES + 1)
    os.mkfifo(tmp_path / ETC / "fifo.conf")
    (tmp_path / ETC / "folder.conf").mkdir()
    report = audited(tmp_path, {f"{ETC}/z.conf": "vm.swappiness = 1\n"})
    assert problems(report) == ["unreadable"] * 4
    for index, cause in enumerate(("FIFO", "folder", "16 MiB", "loop")):
        assert cause in report.findings[index].message
    assert report.settings["vm.swappiness"].next_boot == "1"


def test_text_from_files_cannot_act_on_a_terminal_and_secrets_stay_out(tmp_path):
    text = "vm.swappiness = \x1b[2J\nx.\x1b]0;y = \x07\nnet.ipv4.tcp_fastopen_key = 0badc0de\n"
    report = audited(tmp_path, {f"{ETC}/\x1b[31m.conf": text})
    shown = "\n".join(display.report_lines(report, everything=True))
    assert "\\x1b[2J" in shown
    assert not re.search("\x1b[][](2J|0;y|31m.conf)|\x07", shown)
    assert "0badc0de" not in shown + json.dumps(report.as_json())


def test_many_findings_of_one_kind_are_counted_not_listed(tmp_path):
    report = audited(tmp_path, {f"{ETC}/a.conf": "junk\n" * 1000})
    shown = list(display.report_lines(report, everything=False))
    assert "... and 990 more [not-an-assignment]." in shown


PIECES = [RMEM, "vm.dirty_bytes", "net.ipv4.ip_local_reserved_ports", "net.ipv4.conf.", "kernel."]
PIECES += [".forwarding", "9" * 5000, "0x", "09", "..", "\ufeff", *"=-*[]{},/ \t\r\n\0#1\u0663"]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.sampled_from([p.encode() for p in PIECES]) | st.binary(max_size=3)))
def test_any_bytes_give_a_report(pieces):
    sources = Sources.of([File("a.conf", b"".join(pieces))])
    report = auditing.report(predict(sources, Target(Root.empty(), "6.12"), whole_host=True))
    assert json.dumps(report.as_json(), ensure_ascii=False).encode()
    assert all(finding.message.isprintable() for finding in report.findings)


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[3] / "docs/audit.md").read_text()
    rows = re.findall(r"(?m)^\| (error|warning|note) \|.*\| (.*) \|$", manual)
    listed = {code: level for level, codes in rows for code in re.findall(r"[a-z-]+", codes)}
    assert listed == findings.CODES


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("check no-such-file", "The profiles are conservative"),
        ("audit --kernel newest", "such as 6.12"),
        ("audit --root /no/such/folder", "does not exist"),
        ("audit --ram 64", "64GiB"),
    ],
)
def test_bad_usage_exits_2(arguments, complaint):
    done = nostall(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr

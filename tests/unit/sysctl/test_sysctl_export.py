# SPDX-License-Identifier: GPL-2.0-only
"""Exports and metrics as text. tests/kernel gives them to the real tools."""

import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from nostall.crypt.mapper import InlineStatus
from nostall.errors import CheckFailedError
from nostall.metrics.samples import Sample, render
from nostall.metrics.tcp import tcp_samples
from nostall.metrics.volumes import crypt_samples
from nostall.process import run, search_path
from nostall.sysctl import export
from nostall.sysctl.audit import auditing
from nostall.sysctl.files import profiles
from nostall.sysctl.files.sources import File
from nostall.sysctl.host import live

TEXT = """a "b" it's {{ 6 * 7 }} $(id) `id` \\n: x"""
HOSTILE = File("a'\n{{ b }}", f"# \x1b\u2028{TEXT}\nnet.mine.text = {TEXT}\n".encode())


def exported(tool, *files):
    return export.export(tool, [*auditing.read_files(["http2-priority"]), *files], None)


def test_kubernetes_gets_what_a_pod_can_set_as_text():
    text, remarks = exported("kubernetes", HOSTILE)
    assert yaml.safe_load(text)["spec"]["securityContext"]["sysctls"] == [
        {"name": "net.ipv4.tcp_congestion_control", "value": "bbr"},
        {"name": "net.ipv4.tcp_notsent_lowat", "value": "16384"},
        {"name": "net.mine.text", "value": TEXT},
    ]
    assert "net.core.default_qdisc = fq. It cannot be set from a container" in remarks[0]
    assert "--allowed-unsafe-sysctls=net.ipv4.tcp_congestion_control," in "".join(remarks)


def test_docker_gets_one_word_for_each_value():
    words = shlex.split(exported("docker", HOSTILE).text.replace("\\\n", ""), comments=True)
    assert words[:3] + words[-2:] == ["exec", "docker", "run", f"net.mine.text={TEXT}", "$@"]
    assert len(words) == 10


def test_ansible_gets_the_file_as_unsafe_text_and_a_plain_name():
    class Loader(yaml.SafeLoader):
        pass

    Loader.add_constructor("!unsafe", lambda _, node: ("unsafe", node.value))
    [play] = yaml.load(exported("ansible", HOSTILE).text, Loader)
    copy = play["tasks"][1]["ansible.builtin.copy"]
    assert copy["dest"] == "/etc/sysctl.d/a_____b___.conf"
    assert copy["content"] == ("unsafe", f"# \\x1b\\u2028{TEXT}\nnet.mine.text = {TEXT}\n")


def test_under_check_an_unpatched_host_stops_the_rollout_at_its_first_batch(tmp_path):
    if not shutil.which("ansible-playbook") or live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        pytest.skip("this needs ansible-playbook, and a kernel without the patch")
    playbook = export.export("ansible", auditing.read_files(["long-fat-path"]), None).text
    (tmp_path / "play.yml").write_text(playbook)
    local = (
        "ansible_connection=local ansible_become=false ansible_python_interpreter=/usr/bin/python3"
    )
    (tmp_path / "hosts").write_text(f"web[1:5] {local}\n")
    done = subprocess.run(
        ["ansible-playbook", "--inventory=hosts", "--check", "play.yml"],
        cwd=tmp_path,
        env={"PATH": search_path(), "LC_ALL": "C.UTF-8", "HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert re.findall(r"TASK \[(\w+)", done.stdout) == ["Stop"], done.stderr
    assert re.findall(r"(web\d) +: .* failed=(\d)", done.stdout) == [("web1", "1")]
    assert "tcp_collapse_max_bytes: No such file" in done.stdout


@pytest.mark.parametrize(
    "pair", [("x/t.conf", "y/t.conf"), ("t", "t.conf"), ("a b", "a_b"), ("a b", "aB")]
)
def test_ansible_never_gets_two_files_under_one_name_or_in_another_order(pair):
    files = [File(name, b"vm.swappiness = 1\n") for name in pair]
    with pytest.raises(CheckFailedError, match=f"{pair[0]} and {pair[1]} would .*rename one"):
        export.export("ansible", files, None)


@pytest.mark.parametrize("tool", export.TOOLS)
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("net.ipv4.tcp_rmem = 4096 8192 99999999", "[huge-without-limit]"),
        ("net.ipv4.tcp_tw_recycle = 1", "[removed-key]"),
        ("net.ipv4.tcp_congestion_control = turbo", "[algorithm-missing]"),
        ("kernel.modules_disabled = 1", "cannot be set back"),
        ("", "is empty"),
    ],
)
def test_each_export_warns_of_what_apply_would_refuse(tool, text, words):
    made = export.export(tool, [File("a.conf", text.encode())], None)
    assert words in made.remarks[-1]
    assert made.text.startswith("# Warning: `nostall sysctl apply` would refuse a.conf")


@pytest.mark.parametrize("profile", profiles.FILE_NAMES)
def test_our_profiles_get_no_warning(profile):
    assert not export.export("ansible", auditing.read_files([profile]), None).remarks


def test_docker_gets_an_interfaces_keys_through_its_network():
    lines = ["net.ipv4.conf.eth0.log_martians=1", "net.ipv4.conf.eth0.arp_ignore=2"]
    lines += [
        "net.ipv4.conf.lo.arp_ignore=1",
        "net.ipv4.conf.eth1.arp_ignore=1",
        "kernel.domainname=a",
    ]
    text, remarks = export.export("docker", [File("a.conf", "\n".join(lines).encode())], None)
    script = text.replace("exec docker run", "printf '%s\\n'")
    assert run("sh", "-c", script, env={"NETWORK": "mine"}).splitlines() == [
        *("--sysctl", lines[2], "--network"),
        'name=mine,"driver-opt=com.docker.network.endpoint.sysctls='
        'net.ipv4.conf.IFNAME.log_martians=1,net.ipv4.conf.IFNAME.arp_ignore=2"',
    ]
    assert [remark.split()[2] for remark in remarks[:2]] == [n.split("=")[0] for n in lines[3:]]


@pytest.mark.parametrize(
    ("line", "remarks"),
    [
        ("net.ipv4.tcp_syncookies = 1", []),
        ("net.ipv4.tcp_fin_timeout = 30", ["Safe from Kubernetes 1.29", "Before 1.29, Pod"]),
        ("net.ipv4.tcp_notsent_lowat = 16384", ["Safe from Kubernetes 1.37", "Before 1.37, Pod"]),
        ("net.core.somaxconn = 8192", ["Pod Security's baseline refuses", "The kubelet needs"]),
    ],
)
def test_kubernetes_is_told_from_when_a_key_is_safe(line, remarks):
    made = export.export("kubernetes", [File("a.conf", line.encode())], None)
    assert len(made.remarks) == len(remarks)
    assert all(map(str.startswith, made.remarks, remarks))


@pytest.mark.parametrize(("milliseconds", "checked"), [(100, True), (10, False)])
def test_ansible_reads_back_only_what_no_kernel_rounds(milliseconds, checked):
    text = exported("ansible", File("a.conf", b"net.ipv4.icmp_ratelimit = %d" % milliseconds)).text
    assert ("holds net/ipv4/icmp_ratelimit" in text) == checked


def test_tuned_gets_its_variables_escaped():
    text = exported("tuned", File("a.conf", b"kernel.domainname = ${x} ${f:exec:id}")).text
    assert text.endswith("kernel.domainname=\\${x} \\${f:exec:id}\n")


@pytest.mark.parametrize(
    "line",
    [
        "kernel.domainname = ${f:exec:${f:exec:id}}",
        "kernel.domainname = a #b",
        "net.ipv4.conf.*.rp_filter = 1",
        "net.ipv4.tcp_rmem = 4096 8192 512M",
        "net.ipv4.tcp_fastopen_key = 1-2-3-4",
    ],
)
def test_what_would_not_arrive_as_written_is_refused(line):
    with pytest.raises(CheckFailedError, match="export"):
        exported("tuned", File("a.conf", line.encode()))


def test_tcp_counters_include_those_of_a_later_patch():
    netstat = "TcpExt: Other RcvPruned TCPCollapseSliceNew\nTcpExt: 1 2 3\nMPTcpExt: A\nMPTcpExt: 4"
    assert [(sample.name, sample.value) for sample in tcp_samples(netstat)] == [
        ("nostall_tcp_prune_failures_total", 2),
        ("nostall_tcp_collapse_slice_new_total", 3),
    ]


def test_the_overdraft_counter_is_there_only_if_the_kernel_has_it():
    (sample,) = tcp_samples("TcpExt: TCPCollapseOverdraft\nTcpExt: 7")
    assert (sample.name, sample.value) == ("nostall_tcp_collapse_overdrafts_total", 7)
    older = tcp_samples("TcpExt: TCPCollapseSlice\nTcpExt: 7")
    assert [sample.name for sample in older] == ["nostall_tcp_collapse_slices_total"]


def test_what_the_worker_has_pending_can_be_worked_out():
    names = "TCPCollapsePurgeQueued TCPCollapsePurgeDone TCPCollapsePurgeDenied"
    assert {s.name: s.value for s in tcp_samples(f"TcpExt: {names}\nTcpExt: 9 5 1")} == {
        "nostall_tcp_purge_queued_bytes_total": 9,
        "nostall_tcp_purge_done_bytes_total": 5,
        "nostall_tcp_purges_denied_total": 1,
    }


def test_a_volumes_targets_are_summed_and_a_stock_volume_is_off():
    status = (
        "stock: 0 8 crypt \nours: 0 8 crypt force_inline=on inline=2\n"
        "ours: 8 8 crypt force_inline=on inline=3\n"
    )
    assert [(s.labels, s.value) for s in crypt_samples(status)] == [
        ({"volume": "stock"}, 0),
        ({"volume": "ours"}, 1),
        ({"volume": "ours", "event": "inline"}, 5),
    ]


def test_a_volume_is_inline_only_if_all_of_its_targets_are():
    targets = ["0 8 crypt force_inline=on inline=2", "8 8 crypt force_inline=off inline=3"]
    status = InlineStatus.parse("\n".join(targets))
    samples = crypt_samples("".join(f"my: disk: {line}\n" for line in targets))
    assert [s.value for s in samples] == [status.on, status.paths["inline"]] == [False, 5]


def test_a_label_stays_text():
    sample = Sample("a", "Help.", 1, {"key": 'x"\n\\{{}}\udcff'})
    assert render([sample]).endswith('a{key="x\\"\\n\\\\{{}}\\\\udcff"} 1\n')

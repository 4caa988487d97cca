# SPDX-License-Identifier: GPL-2.0-only
"""Exports and metrics as text. tests/kernel gives them to the real tools."""

import shlex

import pytest
import yaml

from nostall import metrics
from nostall.crypt.mapper import InlineStatus
from nostall.errors import CheckFailedError
from nostall.sysctl import audit, export
from nostall.sysctl.sources import File

TEXT = """a "b" it's {{ 6 * 7 }} $(id) `id` \\n: x"""
HOSTILE = File("a'\n{{ b }}", f"# \x1b\u2028{TEXT}\nnet.mine.text = {TEXT}\n".encode())


def exported(tool, *files):
    return export.export(tool, [*audit.read_files(["http2-priority"]), *files], None)


def test_kubernetes_gets_what_a_pod_can_set_as_text():
    text, remarks = exported("kubernetes", HOSTILE)
    assert yaml.safe_load(text)["spec"]["securityContext"]["sysctls"] == [
        {"name": "net.ipv4.tcp_congestion_control", "value": "bbr"},
        {"name": "net.ipv4.tcp_notsent_lowat", "value": "16384"},
        {"name": "net.mine.text", "value": TEXT},
    ]
    assert "net.core.default_qdisc = fq. It cannot be set from a container" in remarks[0]
    assert "--allowed-unsafe-sysctls=net.ipv4.tcp_congestion_control," in remarks[-1]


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
    assert [(sample.name, sample.value) for sample in metrics.tcp_samples(netstat)] == [
        ("nostall_tcp_prune_failures_total", 2),
        ("nostall_tcp_collapse_slice_new_total", 3),
    ]


def test_the_overdraft_counter_is_there_only_if_the_kernel_has_it():
    (sample,) = metrics.tcp_samples("TcpExt: TCPCollapseOverdraft\nTcpExt: 7")
    assert (sample.name, sample.value) == ("nostall_tcp_collapse_overdrafts_total", 7)
    older = metrics.tcp_samples("TcpExt: TCPCollapseSlice\nTcpExt: 7")
    assert [sample.name for sample in older] == ["nostall_tcp_collapse_slices_total"]


def test_a_volumes_targets_are_summed_and_a_stock_volume_is_off():
    status = (
        "stock: 0 8 crypt \nours: 0 8 crypt force_inline=on inline=2\n"
        "ours: 8 8 crypt force_inline=on inline=3\n"
    )
    assert [(s.labels, s.value) for s in metrics.crypt_samples(status)] == [
        ({"volume": "stock"}, 0),
        ({"volume": "ours"}, 1),
        ({"volume": "ours", "event": "inline"}, 5),
    ]


def test_a_volume_is_inline_only_if_all_of_its_targets_are():
    targets = ["0 8 crypt force_inline=on inline=2", "8 8 crypt force_inline=off inline=3"]
    status = InlineStatus.parse("\n".join(targets))
    samples = metrics.crypt_samples("".join(f"my: disk: {line}\n" for line in targets))
    assert [s.value for s in samples] == [status.on, status.paths["inline"]] == [False, 5]


def test_a_label_stays_text():
    sample = metrics.Sample("a", "Help.", 1, {"key": 'x"\n\\{{}}\udcff'})
    assert metrics.render([sample]).endswith('a{key="x\\"\\n\\\\{{}}\\\\udcff"} 1\n')

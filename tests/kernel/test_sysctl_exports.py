# SPDX-License-Identifier: GPL-2.0-only
"""The exports under real TuneD and Ansible, and the metrics of a real kernel."""

import shutil
import sys
from pathlib import Path

import pytest

from nostall import metrics
from nostall.process import CommandError, run
from nostall.sysctl import live, profiles
from sysctl_host import LOCAL, blank_host, nostall

UNPACKED = Path(sys.prefix, "unpacked")
# It would be run or expanded by a tool that took it for anything but text.
TEXT = """"a" it's {{ 6 * 7 }} {% if x %} ${HOME} $(id) \\n"""
TUNED_FUNCTION = "${f:exec:echo:run}"
WANTED = {
    "net/ipv4/tcp_rmem": "8192 262144 536870912",
    "net/ipv4/tcp_wmem": "4096 16384 536870912",
    "net/ipv4/tcp_collapse_max_bytes": "6291456",
    "net/ipv4/tcp_notsent_lowat": "16384",
    "net/ipv4/tcp_congestion_control": "bbr",
    "net/core/default_qdisc": "fq",
    "kernel/domainname": TEXT,
    "kernel/core_pattern": TUNED_FUNCTION,
}


@pytest.fixture
def exported(tmp_path):
    def export(tool):
        own = tmp_path / "80 it's {{ 1 + 1 }}\nmine.conf"
        own.write_text(
            f"# {TEXT}\nkernel.domainname = {TEXT}\nkernel.core_pattern = {TUNED_FUNCTION}\n"
        )
        status, text = nostall("export", tool, "long-fat-path", "http2-priority", own)
        assert status == 0, text
        return text

    with blank_host(), live.temporarily(live.path_of("kernel.domainname"), "before"):
        yield export


def unpacked(path):
    if not (UNPACKED / path).exists():
        pytest.skip(f"no {path}: `make dev` unpacks it on Debian 12")
    return UNPACKED / path


@pytest.mark.long
def test_tuned_applies_its_export(exported):
    tuned = unpacked("usr/sbin/tuned")
    Path("/etc/tuned/nostall").mkdir()
    Path("/etc/tuned/nostall/tuned.conf").write_text(exported("tuned"))
    Path("/etc/tuned/tuned-main.conf").write_text("daemon = 0\ndynamic_tuning = 0\n")
    libraries = {"PYTHONPATH": str(UNPACKED / "usr/lib/python3/dist-packages")}
    run("/usr/bin/python3", tuned, "--no-dbus", "--profile", "nostall", env=libraries)
    assert live.read_all(WANTED) == WANTED

    (LOCAL / "a.conf").write_text("net.core.default_qdisc = fq_codel\n")
    Path("/etc/tuned/active_profile").write_text("nostall\n")
    assert "net.core.default_qdisc [owned-by-tuned]" in nostall("audit")[1]


@pytest.mark.long
def test_ansible_applies_its_export(exported, tmp_path):
    if not shutil.which("ansible-playbook"):
        pytest.skip("no ansible-playbook")
    (tmp_path / "play.yml").write_text(exported("ansible"))
    (tmp_path / "hosts").write_text("guest ansible_python_interpreter=/usr/bin/python3\n")
    command = ("ansible-playbook", "--inventory=hosts", "--connection=local", "play.yml")
    environment = {"LC_ALL": "C.UTF-8", "HOME": str(tmp_path), "ANSIBLE_PIPELINING": "1"}
    try:
        run(*command, cwd=tmp_path, env=environment)
    except CommandError as error:
        pytest.fail(f"{error}\n{error.stdout}")
    assert live.read_all(WANTED) == WANTED
    assert (LOCAL / profiles.LONG_FAT_PATH.name).read_text() == profiles.LONG_FAT_PATH.read_text()
    assert "changed=0" in run(*command, cwd=tmp_path, env=environment)


def test_what_docker_is_given_can_be_set_in_a_network_namespace(tmp_path):
    stand_in = tmp_path / "docker"
    stand_in.write_text(
        "#!/bin/sh\nshift\n"
        'while [ "$1" = --sysctl ]; do sysctl --write "$2" || exit; shift 2; done\n'
    )
    stand_in.chmod(0o755)
    _, script = nostall("export", "docker", *profiles.PROFILES)
    (tmp_path / "run.sh").write_text(script[: script.index('"$@"') + 4])
    path = {"PATH": f"{tmp_path}:/usr/sbin:/usr/bin"}
    written = run("unshare", "--net", "sh", tmp_path / "run.sh", "image", env=path)
    assert len(written.splitlines()) == 7
    assert "default_qdisc" not in written


def test_promtool_accepts_the_metrics(exported):
    promtool = unpacked("usr/bin/promtool")
    (LOCAL / "a.conf").write_text("vm.swappiness = 7\nnet.ipv4.tcp_sack = 1\n")
    run("modprobe", "-a", "dm-crypt", "xtsproxy")
    run("modprobe", "brd", "rd_nr=1", "rd_size=1024")
    table = f"0 2048 crypt aes-xts-plain64 {bytes(range(64)).hex()} 0 /dev/ram0 0 1 force_inline\n"
    dmsetup = ("dmsetup", "--manglename=none")
    name = 'a "b" {{c}}'
    run(*dmsetup, "create", name, stdin=table)
    try:
        Path("/dev/dm-0").read_bytes()
        complaints = []
        text = metrics.render(metrics.collect(complaints.append))
    finally:
        run(*dmsetup, "remove", name)
        run("rmmod", "brd")
    assert not complaints
    run(promtool, "check", "metrics", stdin=text)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert samples['nostall_sysctl_drift{key="vm.swappiness"}'] == "1"
    assert samples['nostall_sysctl_drift{key="net.ipv4.tcp_sack"}'] == "0"
    assert samples['nostall_crypt_force_inline{volume="a \\"b\\" {{c}}"}'] == "1"
    assert sum(int(n) for name, n in samples.items() if "crypt_events" in name) > 0
    assert "nostall_tcp_collapse_slice_freed_bytes_total" in samples
    assert 'nostall_xtsproxy_requests_total{route="aesni"}' in samples

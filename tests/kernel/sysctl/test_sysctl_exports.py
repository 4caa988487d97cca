# SPDX-License-Identifier: GPL-2.0-only
"""The exports under real TuneD and Ansible, and the metrics of a real kernel."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from booted import DEBIANS_IMAGE
from nostall import metrics
from nostall.metrics.samples import render
from nostall.process import CommandError, run
from nostall.sysctl import export
from nostall.sysctl.files import disk, fallback, profiles
from nostall.sysctl.files.arguments import read_files
from nostall.sysctl.host import live
from sysctl_host import LOCAL, SNAPSHOTS, blank_host, nostall, values_of

UNPACKED = Path(sys.prefix, "unpacked")
# It would be run or expanded by a tool that took it for anything but text.
TEXT = """"a" it's {{ 6 * 7 }} {% if x %} ${HOME} $(id) \\n"""
# Keys that change or bound others, a pattern, and an empty old value.
TANGLED = f"""\
kernel.domainname = {TEXT}
vm.dirty_bytes = 50000000
net.ipv4.ip_unprivileged_port_start = 80
net.ipv4.ip_local_port_range = 500 60000
net.ipv4.ip_local_reserved_ports = 8080
net.ipv4.ip_forward = 1
net.ipv4.conf.*.arp_ignore = 1
"""
TUNED_FUNCTION = "${f:exec:echo:run}"
WANTED = {
    "net/ipv4/tcp_rmem": "8192 262144 536870912",
    "net/ipv4/tcp_wmem": "4096 16384 536870912",
    "net/ipv4/tcp_collapse_max_bytes": "1048576",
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
    text = exported("tuned")
    new, sign, old = re.search(
        r"Save as (\S+) if (\S+) exists,\n# or else as (\S+)\.", text
    ).groups()
    saved = Path(new if (UNPACKED / sign.lstrip("/")).exists() else old)
    saved.parent.mkdir(parents=True)
    saved.write_text(text)
    Path("/etc/tuned/tuned-main.conf").write_text("daemon = 0\ndynamic_tuning = 0\n")
    libraries = {"PYTHONPATH": str(UNPACKED / "usr/lib/python3/dist-packages")}
    run("/usr/bin/python3", tuned, "--no-dbus", "--profile", "nostall", env=libraries)
    assert live.read_all(WANTED) == WANTED

    (LOCAL / "a.conf").write_text("net.core.default_qdisc = fq_codel\n")
    Path("/etc/tuned/active_profile").write_text("nostall\n")
    assert "net.core.default_qdisc [owned-by-tuned]" in nostall("audit")[1]


@pytest.fixture
def playbook(tmp_path):
    if not shutil.which("ansible-playbook"):
        pytest.skip("no ansible-playbook")

    def play(text, *options):
        (tmp_path / "play.yml").write_text(text)
        (tmp_path / "hosts").write_text("guest ansible_python_interpreter=/usr/bin/python3\n")
        command = ("ansible-playbook", "--inventory=hosts", "--connection=local", "play.yml")
        environment = {"LC_ALL": "C.UTF-8", "HOME": str(tmp_path), "ANSIBLE_PIPELINING": "1"}
        try:
            return run(*command, *options, cwd=tmp_path, env=environment)
        except CommandError as error:
            pytest.fail(f"{error}\n{error.stdout}")

    return play


@pytest.fixture
def state():
    """A function that gives the host's values and files."""
    with blank_host() as known, live.temporarily(live.path_of("kernel.domainname"), "it's $x"):
        paths = [*known, "kernel/domainname"]
        (LOCAL / "80-mine.conf").write_text("# the old one\n")
        (LOCAL / "80-mine.conf").chmod(0o640)
        live.write("net/ipv4/conf/lo/forwarding", "1")
        yield lambda: (values_of(paths), {file: disk.read(file) for file in LOCAL.iterdir()})


def for_ansible(folder, text):
    (folder / "80-mine.conf").write_text(text)
    return export.export("ansible", read_files([str(folder / "80-mine.conf")]), None).text


@pytest.mark.long
def test_ansible_applies_its_export(exported, playbook):
    playbook(text := exported("ansible"))
    assert live.read_all(WANTED) == WANTED
    assert Path(fallback.ENABLED).exists()
    assert "changed=0" in playbook(text, "--extra-vars=nostall_batches=20%")


@pytest.mark.long
def test_ansible_rolls_out_and_back(state, playbook, tmp_path):
    text, before = for_ansible(tmp_path, TANGLED), state()
    print(playbook(text))
    assert live.read_all(
        ["kernel/domainname", "vm/dirty_ratio", "net/ipv4/conf/lo/arp_ignore"]
    ) == {
        "kernel/domainname": TEXT,
        "vm/dirty_ratio": "0",
        "net/ipv4/conf/lo/arp_ignore": "1",
    }
    assert (LOCAL / "80-mine.conf").read_text() == TANGLED
    print(playbook(text, "--tags=undo"))
    assert state() == before
    assert not list((SNAPSHOTS / "ansible").iterdir())


def as_ansible_would(text):
    """The playbook's own scripts, without the minute that Ansible takes here."""
    (play,) = yaml.load(text, yaml.BaseLoader)
    for task in (*play["pre_tasks"], *play["tasks"]):
        if copy := task.get("ansible.builtin.copy"):
            Path(copy["dest"]).write_text(copy["content"])
        else:
            run("sh", "-c", task["ansible.builtin.shell"]["cmd"])


def test_a_host_that_rejects_a_value_of_the_playbook_is_put_back(state, tmp_path):
    before, text = state(), "vm.dirty_bytes = 50000000\nnet.ipv4.tcp_congestion_control = turbo\n"
    with pytest.raises(CommandError, match="Everything was put back"):
        as_ansible_would(for_ansible(tmp_path, text))
    assert state() == before


@pytest.mark.parametrize(
    ("line", "errors"),
    [("net.ipv4.tcp_congestion_control = turbo", "2>/dev/null"), ("kernel.sem = many", "")],
)
def test_a_refusal_shows_though_sysctl_exits_with_0(state, tmp_path, monkeypatch, line, errors):
    """As procps 3.3 does."""
    (stand_in := tmp_path / "sysctl").write_text(f'#!/bin/sh\n/sbin/sysctl "$@" {errors}\nexit 0\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")
    before = state()
    with pytest.raises(CommandError, match="Everything was put back"):
        as_ansible_would(for_ansible(tmp_path, f"vm.swappiness = 7\n{line}\n"))
    assert state() == before


def test_the_playbooks_way_back_does_not_lose_an_edit(state, tmp_path):
    before = state()
    as_ansible_would(for_ansible(tmp_path, "vm.swappiness = 7\n-vm.absent = 1\n-kernel.sem = x\n"))
    (LOCAL / "80-mine.conf").write_text("# edited\n")
    edited = state()
    (undo,) = SNAPSHOTS.glob("ansible/*/undo")
    assert (subprocess.run(["sh", undo]).returncode, state()) == (1, edited)
    run("sh", undo, "--force")
    assert state() == before


def test_what_docker_is_given_can_be_set_in_a_network_namespace(tmp_path):
    stand_in = tmp_path / "docker"
    stand_in.write_text(
        "#!/bin/sh\nshift\n"
        'while [ "$1" = --sysctl ]; do sysctl --write "$2" || exit; shift 2; done\n'
    )
    stand_in.chmod(0o755)
    _, script = nostall("export", "docker", *profiles.FILE_NAMES)
    (tmp_path / "run.sh").write_text(script[: script.index('"$@"') + 4])
    path = {"PATH": f"{tmp_path}:/usr/sbin:/usr/bin"}
    written = run("unshare", "--net", "sh", tmp_path / "run.sh", "image", env=path)
    assert len(written.splitlines()) == 4
    assert "default_qdisc" not in written


def test_promtool_accepts_the_metrics_with_a_crypt_volume(exported):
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
        text = render(metrics.collect(complaints.append))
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
    assert ("nostall_tcp_collapse_slice_freed_bytes_total" in samples) != DEBIANS_IMAGE
    assert 'nostall_xtsproxy_requests_total{route="aesni"}' in samples

# SPDX-License-Identifier: GPL-2.0-only
"""`nostall doctor` with its network's problems planted. These run on any flavour."""

import contextlib
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from planted_troubles import PORT, datagrams, examined, findings, knock, listen, only

from nostall.cli.doctor import doctor
from nostall.doctor import examination
from nostall.errors import NostallError
from nostall.proc import files
from nostall.process import run
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall_bench.flows import planting, programs
from nostall_bench.flows.cases import Case
from nostall_bench.tcp.peer import Peer
from nostall_bench.tcp.traffic import hostile
from operator_shell import ask, run_as_printed, without_root
from scripted_peer import set_sysctl
from sysctl_host import LOCAL, nostall


def test_a_healthy_host_has_no_finding_and_is_not_changed(sockets):
    server = listen(sockets, 100)
    before = run("sysctl", "net")
    seen = examined(meanwhile=lambda: knock(sockets, 3))
    sockets.enter_context(server.accept()[0])
    assert (findings(seen), seen["unexplained"]) == ({}, {})
    assert {"listeners", "UDP sockets", "disks"} <= set(seen["checked"])
    assert seen["traffic"]["tcp_opened"] == 6
    assert [verdict["helps"] for verdict in seen["patches"].values()] == ["no", "no"]
    assert (run("sysctl", "net"), list(LOCAL.iterdir())) == (before, [])
    with without_root():
        seen = examined()
    assert findings(seen) == {}
    assert "need root" in seen["unchecked"][0]


def test_an_overflow_is_a_finding_while_it_lasts_and_history_afterwards(sockets):
    listen(sockets, 2)
    evidence, command = only("listen-overflow", examined(meanwhile=lambda: knock(sockets, 5)))
    assert f"127.0.0.1:{PORT} of " in evidence
    assert run_as_printed(command).splitlines()[1].split()[:3] == ["LISTEN", "3", "2"]
    sockets.close()
    seen = examined()
    assert findings(seen) == {}
    assert seen["since_boot"]["listen overflows"] >= 2


def test_drops_that_no_check_explains_are_shown(sockets):
    def send_a_bad_checksum():
        with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_UDP) as raw:
            raw.sendto(b"\0\1\0\1\0\x08\x12\x34", ("127.0.0.1", 0))

    seen = examined(meanwhile=send_a_bad_checksum)
    assert (findings(seen), seen["unexplained"]) == ({}, {"UdpInErrors": 1})


@pytest.mark.long
def test_syns_that_get_no_answer_name_the_program_and_the_destination(sockets):
    run("tc", "qdisc", "add", "dev", "lo", "root", "netem", "loss", "100%")
    seen = examined("--duration", 1.5, meanwhile=lambda: knock(sockets, 3))
    assert f") gets no answer from 127.0.0.1:{PORT}" in findings(seen)["syn-loss"]["evidence"]


@pytest.mark.long
def test_a_qdisc_that_drops_is_named(sockets):
    run("tc", "qdisc", "add", "dev", "lo", "root", "pfifo", "limit", "0")
    evidence, command = only("qdisc", examined(meanwhile=lambda: datagrams(sockets, 50)))
    assert "pfifo on lo dropped 50 " in evidence
    assert "dropped 50" in run_as_printed(command)


@pytest.mark.long
def test_ports_are_a_finding_from_half_the_range(sockets):
    set_sysctl("ip_local_port_range", "40000 40049")
    listen(sockets, 200)
    knock(sockets, 20)
    assert findings(examined()) == {}
    knock(sockets, 6)
    evidence, command = only("ports", examined())
    assert f"127.0.0.1:{PORT} hold 26 of the 50" in evidence
    run_as_printed(command)
    assert findings(examined()) == {}
    assert list(LOCAL.iterdir()) == []  # this is not the host's namespace


@pytest.mark.long
def test_an_unprivileged_container_loses_only_what_it_cannot_read(host):
    script = (
        "import socket, subprocess, sys\n"
        "subprocess.run(['ip', 'link', 'set', 'lo', 'up'])\n"
        "server = socket.create_server(('127.0.0.1', 80), backlog=1)\n"
        "held = [socket.create_connection(('127.0.0.1', 80)) for _ in range(2)]\n"
        "subprocess.run(['nostall', 'doctor', '--duration', '0.5'])"
    )
    shown = run("unshare", "--user", "--map-root-user", "--net", "python", "-c", script)
    print(shown)
    assert "listen-overflow: The accept queue at 127.0.0.1:80" in shown


@pytest.mark.parametrize(("largest", "helps"), [(6 << 20, "no"), (32 << 20, "yes")])
def test_collapses_are_found_and_the_patch_is_offered_only_for_large_buffers(
    host, netns, largest, helps
):
    set_sysctl("tcp_rmem", f"4096 131072 {largest}")
    with contextlib.closing(Peer()) as peer:
        seen = examined(meanwhile=lambda: hostile.run(peer, "overlaps", 1 << 19))
    _, command = only("collapse", seen)
    assert seen["patches"]["tcp"]["helps"] == helps
    later = examined()
    assert (findings(later), later["patches"]["tcp"]["helps"]) == (
        {},
        helps.replace("yes", "maybe"),
    )
    if helps == "yes" and live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        run_as_printed(command)
        assert examined()["patches"]["tcp"]["helps"] == "in use"


@pytest.mark.long
def test_bad_sysctl_files_are_ranked_and_waivers_are_honoured(sockets):
    (LOCAL / "90-local.conf").write_text("net.core.somaxcon = 1\nnet.core.somaxconn = lots\n")
    found = findings(examined())
    assert list(found) == ["sysctl-errors", "sysctl-warnings"]
    shown = run_as_printed(found["sysctl-errors"]["advice"]["command"], status=1)
    assert "net.core.somaxconn" in shown
    try:
        assert nostall("waive", "--reason", "planted")[0] == 0
        assert findings(examined()) == {}
    finally:
        Path("/etc/nostall/waivers.toml").unlink(missing_ok=True)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "code"), [("tcp_rmem", "slow-flows"), ("path", None)])
def test_a_slow_flow_in_another_namespace_is_found_and_a_full_path_is_not(host, kind, code):
    case = Case(kind, 50, 30 if code else 5)
    with planting.path() as net, planting.planted(net, case), programs.transfer(net, case):
        seen = examined("--duration", 3)
    found = [(each["code"], each["namespace"]) for each in findings(seen).values()]
    assert found == ([(code, net.receiver.name)] if code else [])
    assert len(seen["flows"]) == 2


@pytest.mark.long
def test_a_throttled_cgroup_is_named_and_its_remedy_speeds_it_up(host):
    with planting.limited_cgroup("cpu.max", "2000 100000") as cgroup:
        script = f"echo $$ > {cgroup}/cgroup.procs; while :; do :; done"

        def share_of_a_cpu():
            used = [files.named_numbers((cgroup / "cpu.stat").read_text())["usage_usec"]]
            time.sleep(2)
            used += [files.named_numbers((cgroup / "cpu.stat").read_text())["usage_usec"]]
            return (used[1] - used[0]) / 2e6

        with subprocess.Popen(["sh", "-c", script]) as spinner, contextlib.ExitStack() as stack:
            stack.callback(spinner.kill)
            before = share_of_a_cpu()
            evidence, command = only("cgroup-cpu", examined("--duration", 1))
            run_as_printed(command)
            after = share_of_a_cpu()
    print(f"remedy for cpu.max: {before:.3f} to {after:.3f} CPUs")
    assert f"sh (pid {spinner.pid})" in evidence
    assert after > 1.5 * before


@pytest.mark.long
def test_a_cgroup_that_its_sockets_fill_is_named_and_its_remedy_ends_the_drops(host):
    script = (
        "import os, socket, sys\n"
        "open(sys.argv[1], 'w').write(str(os.getpid()))\n"
        "receiver, sender = (socket.socket(type=socket.SOCK_DGRAM) for _ in 'rs')\n"
        "receiver.setsockopt(socket.SOL_SOCKET, 33, 1 << 26); receiver.bind(('127.0.0.1', 0))\n"
        "for _ in range(100): sender.sendto(bytes(60000), receiver.getsockname())\n"
        "print(flush=True); input()"
    )

    def fill():
        command = ["python", "-Sc", script, cgroup / "cgroup.procs"]
        filler = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(filler)
        stack.callback(filler.kill)
        filler.stdout.readline()

    with planting.limited_cgroup("memory.high", 5 << 20) as cgroup:
        with contextlib.ExitStack() as stack:
            finding = findings(examined(meanwhile=fill))["cgroup-memory"]
        assert "memory.high of 5 MiB" in finding["evidence"]
        run_as_printed(finding["advice"]["command"])
        with contextlib.ExitStack() as stack:
            assert findings(examined(meanwhile=fill)) == {}


@pytest.mark.long
def test_a_host_that_is_short_of_cpus_is_not_called_healthy(host):
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            spinner = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(spinner.kill)
        looked = examination.look(0.5, None)
    (finding,) = examination.judge(looked, examination.CHECKS).findings
    assert "waited for a CPU" in finding.evidence
    assert "%CPU" in run_as_printed(finding.advice.command)


@pytest.mark.long
def test_waiting_ends_with_a_trouble_that_is_over_before_the_next_look(sockets):
    (LOCAL / "90-local.conf").write_text("net.core.somaxcon = 1\n")
    receiver = sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    receiver.bind(("127.0.0.1", PORT))
    quiet, _ = ask(doctor, "--wait", "2s", "--duration", 0.5)
    assert list(findings(quiet)) == ["sysctl-warnings"]
    assert quiet["waited"]["seconds"] >= 2

    def burst():
        for _ in range(400):
            receiver.sendto(bytes(1200), ("127.0.0.1", PORT))
        with contextlib.suppress(BlockingIOError):
            while receiver.recv(1, socket.MSG_DONTWAIT):
                pass

    (timer := threading.Timer(8, burst)).start()
    seen, status = ask(doctor, "--wait", "10m", "--duration", 0.5)
    timer.join()
    assert (list(findings(seen)), status) == (["udp-overflow", "sysctl-warnings"], 1)
    assert 8 <= seen["waited"]["seconds"] < 600


@pytest.mark.long
def test_a_filling_conntrack_table_is_found_and_enlarged(host):
    try:
        run("modprobe", "nf_conntrack", "enable_hooks=1")
    except NostallError:
        pytest.skip("this kernel has no conntrack")
    most = live.path_of("net.netfilter.nf_conntrack_max")
    with live.temporarily(most, "100"), contextlib.ExitStack() as stack:
        listen(stack, 200)
        knock(stack, 90)
        evidence, command = only("conntrack", examined())
        assert "of 100 entries" in evidence
        stack.callback(Path("/etc/modules-load.d/nostall-conntrack.conf").unlink, missing_ok=True)
        run_as_printed(command)
        assert findings(examined()) == {}

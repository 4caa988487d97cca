# SPDX-License-Identifier: GPL-2.0-only
"""`nostall doctor` with each of its problems planted. These run on any flavour."""

import contextlib
import socket
from pathlib import Path

import pytest

import disks
import planted_flows
from nostall.cli.doctor import doctor
from nostall.errors import NostallError
from nostall.flows import sampling
from nostall.process import run
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall_bench.tcp.peer import Peer
from nostall_bench.tcp.traffic import hostile
from operator_shell import ask, run_as_printed, without_root
from planted_flows import PORT, Case
from scripted_peer import set_sysctl
from sysctl_host import LOCAL, blank_host, nostall


@pytest.fixture(autouse=True)
def host():
    with blank_host():
        yield


@pytest.fixture
def loopback(netns):
    run("ip", "link", "set", "lo", "up")
    with contextlib.ExitStack() as sockets:
        yield sockets


def examined(*options):
    seen, status = ask(doctor, *(options or ("--duration", 0.5)))
    assert status == bool(seen["findings"])
    return seen


def codes(seen):
    return [finding["code"] for finding in seen["findings"]]


def only(code, seen):
    assert codes(seen) == [code]
    (finding,) = seen["findings"]
    print(finding["evidence"])
    return finding["evidence"], finding["advice"]["command"]


@contextlib.contextmanager
def meanwhile(action):
    """Act while the doctor watches, however slow the guest is."""
    watch = sampling.watch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "watch", lambda *given: (action(), watch(*given))[1])
        yield


def knock(sockets, times):
    for _ in range(times):
        client = sockets.enter_context(socket.socket())
        client.setblocking(False)
        client.connect_ex(("127.0.0.1", PORT))


def test_a_healthy_host_has_no_finding_and_is_not_changed(loopback):
    server = loopback.enter_context(socket.create_server(("127.0.0.1", PORT)))
    knock(loopback, 3)
    loopback.enter_context(server.accept()[0])
    before = run("sysctl", "net")
    seen = examined()
    assert (seen["findings"], seen["since_boot"]) == ([], {})
    assert [verdict["helps"] for verdict in seen["patches"].values()] == ["no", "no"]
    assert (run("sysctl", "net"), list(LOCAL.iterdir())) == (before, [])
    with without_root():
        seen = examined()
    assert seen["findings"] == []
    assert "need root" in seen["unchecked"][0]


def test_an_overflow_is_a_finding_while_it_lasts_and_history_afterwards(loopback):
    loopback.enter_context(socket.create_server(("127.0.0.1", PORT), backlog=2))
    with meanwhile(lambda: knock(loopback, 6)):
        evidence, command = only("listen-overflow", examined())
    assert f"127.0.0.1:{PORT} (" in evidence
    assert run_as_printed(command).splitlines()[1].split()[:3] == ["LISTEN", "3", "2"]
    loopback.close()
    seen = examined()
    assert seen["findings"] == []
    assert seen["since_boot"]["listen overflows"] >= 3


@pytest.mark.long
def test_a_backlog_that_somaxconn_caps_is_raised(loopback):
    def burst():
        loopback.enter_context(socket.create_server(("127.0.0.1", PORT), backlog=1000))
        knock(loopback, 20)

    live.write("net/core/somaxconn", "8")
    with meanwhile(burst):
        run_as_printed(only("listen-overflow", examined())[1])
        loopback.close()
        assert codes(examined()) == []


@pytest.mark.long
def test_ports_near_their_end_are_found_and_widened(loopback):
    set_sysctl("ip_local_port_range", "40000 40049")
    loopback.enter_context(socket.create_server(("127.0.0.1", PORT), backlog=200))
    knock(loopback, 30)
    assert codes(examined()) == []
    knock(loopback, 15)
    evidence, command = only("ports", examined())
    assert f"127.0.0.1:{PORT} hold 45 of the 50" in evidence
    run_as_printed(command)
    assert codes(examined()) == []


@pytest.mark.long
def test_memory_pressure_is_found_and_lifted():
    with planted_flows.memory_hoarded(1):
        seen = examined()
        assert codes(seen)[0] == "memory-pressure"
        run_as_printed(seen["findings"][0]["advice"]["command"])
        assert "memory-pressure" not in codes(examined())


@pytest.mark.parametrize(("largest", "helps"), [(6 << 20, "no"), (32 << 20, "yes")])
def test_collapses_are_found_and_the_patch_is_offered_only_for_large_buffers(netns, largest, helps):
    set_sysctl("tcp_rmem", f"4096 131072 {largest}")
    with (
        contextlib.closing(Peer()) as peer,
        meanwhile(lambda: hostile.run(peer, "overlaps", 1 << 19)),
    ):
        seen = examined()
    _, command = only("collapse", seen)
    assert seen["patches"]["tcp"]["helps"] == helps
    later = examined()
    assert (codes(later), later["patches"]["tcp"]["helps"]) == ([], helps.replace("yes", "maybe"))
    if helps == "yes" and live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        run_as_printed(command)
        assert examined()["patches"]["tcp"]["helps"] == "in use"


@pytest.mark.long
def test_bad_sysctl_files_are_ranked_and_waivers_are_honoured(loopback):
    (LOCAL / "90-local.conf").write_text("net.core.somaxcon = 1\nnet.core.somaxconn = lots\n")
    seen = examined()
    assert codes(seen) == ["sysctl-errors", "sysctl-warnings"]
    assert "net.core.somaxconn" in run_as_printed(
        seen["findings"][0]["advice"]["command"], status=1
    )
    try:
        assert nostall("waive", "--reason", "planted")[0] == 0
        assert codes(examined()) == []
    finally:
        Path("/etc/nostall/waivers.toml").unlink(missing_ok=True)


@pytest.mark.long
def test_a_volume_on_its_queues_is_found_and_taken_off_them(loopback):
    with disks.null_disk("hardirq") as disk:
        disks.luks_format(disk, 2, "--sector-size=512")
        with disks.luks_open(disk):
            seen = examined()
            assert seen["patches"]["dm-crypt"]["helps"] == "maybe"
            with without_root():
                assert examined()["patches"]["dm-crypt"]["helps"] == "unknown"
            run_as_printed(only("crypt", seen)[1], typed=disks.PASSPHRASE)
            assert codes(examined()) == []
    for rule in Path("/etc/udev/rules.d").glob("*nostall*"):
        rule.unlink()


@pytest.mark.long
@pytest.mark.parametrize(("kind", "code"), [("tcp_rmem", "slow-flows"), ("path", None)])
def test_a_slow_flow_in_another_namespace_is_found_and_a_full_path_is_not(kind, code):
    case = Case(kind, 50, 30 if code else 10)
    with planted_flows.path() as net, planted_flows.planted(net, case):
        with planted_flows.transfer(net, case):
            seen = examined("--duration", 3)
        found = [(finding["code"], finding["namespace"]) for finding in seen["findings"]]
    assert found == ([(code, net.receiver.name)] if code else [])
    assert len(seen["flows"]) == 2


@pytest.mark.long
def test_a_filling_conntrack_table_is_found_and_enlarged():
    try:
        run("modprobe", "nf_conntrack", "enable_hooks=1")
    except NostallError:
        pytest.skip("this kernel has no conntrack")
    run("ip", "link", "set", "lo", "up")
    most = live.path_of("net.netfilter.nf_conntrack_max")
    with live.temporarily(most, "100"), contextlib.ExitStack() as sockets:
        sockets.enter_context(socket.create_server(("127.0.0.1", PORT), backlog=200))
        knock(sockets, 90)
        evidence, command = only("conntrack", examined())
        assert "of 100 entries" in evidence
        sockets.callback(Path("/etc/modules-load.d/nostall-conntrack.conf").unlink, missing_ok=True)
        run_as_printed(command)
        assert codes(examined()) == []

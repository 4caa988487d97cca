# SPDX-License-Identifier: GPL-2.0-only
"""`nostall flows` on real connections through netem. These run on any flavour.

Run the long ones on the instruction clock: on a busy host, an emulated CPU is itself the limit.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nostall.cli.flows import flows
from nostall.errors import NostallError
from nostall.flows import diag
from nostall.flows.watching import sampling
from nostall.flows.watching.choosing import Selection
from nostall.proc import namespaces
from nostall.process import background, run
from nostall.sysctl.host import live
from nostall_bench.flows import planting, scripts
from nostall_bench.flows.cases import KINDS, Case
from nostall_bench.flows.planting import place, planted
from nostall_bench.flows.programs import PORT, transfer, wait_for
from nostall_bench.net import network
from operator_shell import ask, run_as_printed, without_root
from sysctl_host import blank_host

LIGHT = ("tcp_rmem", "tcp_wmem", "tbf", "htb", "netem", "loss", "backlog", "cpu-quota")
# Slow and long paths cost the emulated CPU least.
CASES = {
    name: Case(name, rate_mbit=10 if name in LIGHT else 30, share=0.15, program=kind.programs[0])
    for name, kind in KINDS.items()
    if name not in ("black-hole", "short", "short-with-loss")
} | {
    case.kind: case
    for case in (
        Case("no-autotuning", 200, 30),
        Case("rmem_max", 200, 60),
        Case("wmem_max", 200, 60, "bbr"),
        Case("no-scaling", 100, 30, ipv6=True),
        Case("slow-reader", 30, 10, ipv6=True),
        Case("slow-writer", 30, 10, "bbr"),
        Case("cgroup", 300, 300, share=0.2),
        Case("ssh-window", 1000, 60, "bbr", program="ssh"),
        Case("loss", 100, 10, share=0.3),
        Case("path", 30, 10),
        Case("path-with-lowat", 100, 10, "bbr"),
        Case("path-at-tcp_rmem", 30, 10),
        Case("path-at-tcp_wmem", 30, 10),
    )
}
# The end whose advice lifts each.
LIFTED_AT = {
    "tcp_rmem": "receiver",
    "no-autotuning": "receiver",
    "tcp_wmem": "sender",
    "rmem_max": "receiver",
    "wmem_max": "sender",
    "no-scaling": "receiver",
    "tcp_mem-low": "sender",
    "tcp_mem": "receiver",
    "tbf": "sender",
    "netem": "sender",
}


@pytest.fixture(scope="module")
def net():
    with planting.path() as made:
        yield made


def both_ends(net, *options):
    seen, status = ask(flows, "--all-namespaces", "--port", PORT, *options)
    by_namespace = {flow["namespace"]: flow for flow in reversed(seen["flows"])}
    return by_namespace[net.sender.name], by_namespace[net.receiver.name], status


def from_inside(end, *options):
    with namespaces.entered(place(end)):
        seen, _ = ask(flows, *options)
    return seen["flows"]


def commands(flow):
    return [advice["command"] for advice in flow["advice"] if advice["command"]]


@pytest.mark.long
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_limit_is_named_from_both_ends_and_its_remedy_doubles_the_rate(net, case):
    if case.kind == "cgroup" and "memory" not in Path("/proc/cgroups").read_text():
        pytest.skip("this kernel has no memory cgroup")
    right, lifted_at = KINDS[case.kind], LIFTED_AT.get(case.kind)
    with contextlib.ExitStack() as stack:
        if lifted_at:
            stack.enter_context(blank_host())
        cgroup = stack.enter_context(planted(net, case))
        with transfer(net, case, cgroup):
            sender, receiver, _ = both_ends(net, "--duration", max(3, case.rtt_ms / 150))
        for flow, limit in ((sender, right.sender), (receiver, right.receiver)):
            print(os.uname().release, case.kind, flow["limit"], flow["evidence"])
            assert flow["limit"] == limit or (not limit and "sysctl" not in "".join(commands(flow)))
        assert sender["container"] == (f"docker:{cgroup.name[7:19]}" if cgroup else None)
        if case.kind in ("cgroup", "fq-maxrate", "htb"):
            shown = run_as_printed(*commands(sender))
            assert (str(case.small_buffer // 4096 * 4096) if cgroup else "rate") in shown
        if lifted_at:
            run_as_printed(*commands(sender if lifted_at == "sender" else receiver))
            assert_doubled(net, case, receiver["rate_bps"])


def assert_doubled(net, case, before):
    with transfer(net, case):
        (after,) = from_inside(net.receiver, "--duration", 1.2)
    print(f"remedy for {case.kind}: {before / 1e6:.3g} to {after['rate_bps'] / 1e6:.3g} Mb/s")
    assert after["rate_bps"] >= 2 * before


@pytest.mark.long
@pytest.mark.parametrize(("end", "key"), [("receiver", "tcp_rmem"), ("sender", "tcp_wmem")])
def test_the_remedy_doubles_what_the_kernels_default_buffers_allow(net, end, key):
    case, end = Case("defaults", 300, 1000), getattr(net, end)
    with blank_host(), planted(net, case):
        planting.write(end, **{key: live.read(f"net/ipv4/{key}")})
        with transfer(net, case):
            (flow,) = from_inside(end)
        assert flow["limit"] == ("receive-buffer" if key == "tcp_rmem" else "send-buffer")
        (command,) = commands(flow)
        with namespaces.entered(place(end)):
            run_as_printed(command)
            assert_doubled(net, case._replace(kind=f"default {key}"), flow["rate_bps"])


@pytest.mark.long
def test_the_advised_congestion_control_doubles_a_lossy_flow(net):
    case = CASES["loss"]
    with blank_host(), planted(net, case):
        with transfer(net, case):
            (flow,) = from_inside(net.sender)
        with namespaces.entered(place(net.sender)):
            run_as_printed(*commands(flow))
        assert_doubled(net, case, flow["rate_bps"])


def bytes_received(net, case):
    with transfer(net, case), namespaces.entered(place(net.receiver)):
        time.sleep(8 if case.kind == "black-hole" else 3)
        with contextlib.closing(diag.Diag()) as sockets:
            return max(row[7] for row in sockets.traffic())


@pytest.mark.long
@pytest.mark.parametrize("kind", ["black-hole", "idle-restart", "nagle"])
def test_a_stall_is_named_and_its_remedy_gets_more_through(net, kind):
    case = Case(kind, 2 if kind == "nagle" else 100, 20)
    with blank_host(), planted(net, case):
        with transfer(net, case):
            (flow,) = from_inside(net.sender)
        assert flow["limit"] == KINDS[kind].sender
        before = bytes_received(net, case)
        if kind == "nagle":
            assert "TCP_NODELAY" in flow["advice"][0]["text"]
            case = case._replace(kind="conversation")
        else:
            with namespaces.entered(place(net.sender)):
                run_as_printed(*commands(flow))
        after = bytes_received(net, case)
    print(f"remedy for {kind}: {before} to {after} bytes")
    assert after > 1.15 * before + 50_000


def test_a_late_flow_and_short_connections_are_seen(netns, monkeypatch):
    run("ip", "link", "set", "lo", "up")
    follow, periods = sampling._Watcher._follow, []

    def all_heard(watcher):
        """The kernel tells of a closed socket from a worker."""
        watcher._hear_closings()
        return len(watcher._closings[namespaces.OWN]) >= 8

    def act_and_follow(watcher, period):
        periods.append(period)
        for _ in range(4 * (len(periods) == 2)):
            with (
                socket.create_connection(server.getsockname()) as client,
                server.accept()[0] as end,
            ):
                end.sendall(bytes(5000))
                client.recv(5000, socket.MSG_WAITALL)
        if len(periods) == 5:
            late = stack.enter_context(socket.create_connection(server.getsockname()))
            served = stack.enter_context(server.accept()[0])
            late.sendall(bytes(30_000))
            served.recv(30_000, socket.MSG_PEEK | socket.MSG_WAITALL)
            wait_for("the closings", lambda _: all_heard(watcher))
        follow(watcher, period)

    monkeypatch.setattr(sampling._Watcher, "_follow", act_and_follow)
    with socket.create_server(("127.0.0.1", PORT)) as server, contextlib.ExitStack() as stack:
        seen, _ = ask(flows, "--duration", 0.5)
        assert not sampling.watch(0.01, Selection(port=1), [namespaces.OWN]).data_moved
    assert {flow["direction"] for flow in seen["flows"]} >= {"receiving"}
    assert {(s["endpoint"], s["connections"], s["limit"]) for s in seen["services"]} == {
        (f"127.0.0.1:{PORT}", 4, "round-trips")
    }


@pytest.mark.long
def test_a_sender_that_is_out_of_cpu_is_named(netns):
    run("ip", "link", "set", "lo", "up")
    with (
        socket.create_server(("127.0.0.1", PORT)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as served,
        background("gzip", "-c", *[Path(sys.executable).resolve()] * 200, stdout=client.fileno()),
        subprocess.Popen(["cat"], stdin=served.fileno(), stdout=subprocess.DEVNULL) as cat,
    ):
        client.close()
        time.sleep(0.3)
        seen, status = ask(flows, "--duration", 1)
        cat.kill()
    (sender,) = (flow for flow in seen["flows"] if flow["direction"] == "sending")
    print(sender["evidence"])
    assert (sender["limit"], sender["process"], status) == ("cpu", "gzip", 1)


@pytest.mark.long
def test_a_subflow_of_mptcp_is_not_judged_by_buffers_that_it_does_not_have(netns):
    run("ip", "link", "set", "lo", "up")
    with socket.socket(proto=socket.IPPROTO_MPTCP) as server:
        server.bind(("127.0.0.1", PORT))
        server.listen()
        with socket.socket(proto=socket.IPPROTO_MPTCP) as client:
            client.connect(server.getsockname())
            with server.accept()[0] as served:
                copying = "while head -c 50000 /dev/zero; do sleep 0.02; done"
                with (
                    background("sh", "-c", copying, stdout=client.fileno()),
                    subprocess.Popen(
                        ["cat"], stdin=served.fileno(), stdout=subprocess.DEVNULL
                    ) as cat,
                ):
                    seen, _ = ask(flows, "--duration", 1)
                    cat.kill()
    assert seen["flows"]
    assert all("MPTCP" in flow["evidence"] for flow in seen["flows"])


def window_is_shut(sockets):
    (sample,) = map(sockets.sample, list(sockets.in_states(diag.CARRYING_DATA)))
    return sample.unsent and sample.peer_window < sample.segment_size


def test_a_reader_that_stopped_is_named_with_its_process_and_needs_no_root(net):
    case = Case("slow-reader", 10, 10, share=0.001, ipv6=True)
    with planted(net, case), transfer(net, case) as programs:
        os.kill(programs[1], signal.SIGSTOP)
        os.waitid(os.P_PID, programs[1], os.WSTOPPED)
        wait_for("a shut window", window_is_shut, net.sender)
        sender, receiver, status = both_ends(net, "--duration", 2)
        with namespaces.entered(place(net.receiver)), without_root():
            (unprivileged,) = ask(flows, "--duration", 1)[0]["flows"]
            with pytest.raises(NostallError, match="sudo"):
                ask(flows, "--all-namespaces")
        with namespaces.entered(place(net.receiver)):
            told = run_as_printed(*commands(sender))
        strangers = from_inside(net.receiver, "--duration", 0.5, "--peer", "2001:db8:9::/48")
    print(*(flow["evidence"] for flow in (sender, receiver, unprivileged)), sep="\n")
    assert (sender["limit"], receiver["limit"], status) == ("peer-window", "slow-reader", 0)
    assert (sender["direction"], receiver["direction"]) == ("sending", "receiving")
    assert [sender["pid"], receiver["pid"]] == list(programs)
    assert sender["local"] == receiver["remote"] == f"[{network.SENDER_ADDRESS_V6}]:{PORT}"
    assert (unprivileged["limit"], unprivileged["process"]) == ("slow-reader", None)
    assert told.startswith("1.  slow-reader: ")
    assert strangers == []


def test_a_sample_holds_what_ss_shows(netns):
    run("ip", "link", "set", "lo", "up")
    with (
        socket.create_server(("", PORT), family=socket.AF_INET6, dualstack_ipv6=True) as server,
        socket.create_connection(("127.0.0.1", PORT)) as client,
        server.accept()[0] as served,
        contextlib.closing(diag.Diag()) as sockets,
    ):
        served.setsockopt(socket.SOL_SOCKET, scripts.SO_MAX_PACING_RATE, 125_000_000)
        client.sendall(bytes(5000))
        served.sendall(bytes(3000))
        wait_for("both ACKs", lambda _: not any(row[4] for row in sockets.traffic()))
        (ours,) = (
            each for each in sockets.in_states(diag.CARRYING_DATA) if each.local_port == PORT
        )
        sample = sockets.sample(ours)
        shown = run("ss", "-tmiHn", f"sport = :{PORT}")
        totals = {row[2]: (row[6] + row[7], row[3] + row[4]) for row in sockets.traffic()}
        served.close()
        assert sockets.sample(ours) is None
        socket.create_connection(("127.0.0.1", PORT)).close()
        wait_for("the FIN's ACK", lambda _: "FIN-WAIT-2" in run("ss", "-tn"))
        assert len(list(sockets.traffic())) == 1  # only the end that has yet to close
    assert str(ours.local) == f"127.0.0.1:{PORT}"
    assert (sample.received, sample.unread, sample.acked) == (5000, 5000, 3000)
    assert totals[ours.identity] == (8000, 5000)
    assert sample.pacing_cap == 125_000_000
    for pattern in (
        rf"skmem:\(r{sample.receive_memory},rb{sample.receive_buffer},t\d+,tb{sample.send_buffer},",
        rf" wscale:\d+,{sample.window_scale} ",
        rf" mss:{sample.segment_size} ",
        rf" cwnd:{sample.congestion_window} ",
        rf" data_segs_out:{sample.segments_sent} ",
        rf" rcv_ssthresh:{sample.window_threshold} ",
        rf" minrtt:{sample.min_rtt_us / 1000:g} ",
        rf" snd_wnd:{sample.peer_window}\b",
    ):
        assert re.search(pattern, shown), pattern

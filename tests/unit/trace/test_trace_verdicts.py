# SPDX-License-Identifier: GPL-2.0-only
"""What the trace tools conclude."""

import os
import socket
import subprocess
from collections import Counter

import pytest

from nostall.proc import counters
from nostall.trace import collapse, connect, crypt

COLLAPSED = Counter({collapse.COLLAPSED: 9})


@pytest.mark.parametrize(
    ("longest", "risen", "since_boot", "limit", "found", "words"),
    [
        (0, Counter(), 0, None, False, "since boot: this host does not need the patch"),
        (0, Counter(), 7, None, False, "7 packets have since boot"),
        (10**6, COLLAPSED, 9, None, False, "under this load, this host does not need"),
        (10**8, COLLAPSED, 9, None, True, "100 ms: the patch's net.ipv4"),
        (10**8, COLLAPSED, 9, 0, True, "set net.ipv4"),
        (10**8, COLLAPSED, 9, 1 << 30, True, "lower net.ipv4"),
        (10**6, COLLAPSED + Counter(TcpExtTCPCollapseSlice=1), 9, 1, False, "limit is working"),
        (None, COLLAPSED, 9, None, False, "only probes can tell"),
    ],
)
def test_collapse(longest, risen, since_boot, limit, found, words):
    verdict = collapse.judge(longest, risen, since_boot, limit)
    assert (verdict[0], words in verdict[1]) == (found, True)


def test_only_the_longest_call_of_the_worst_connections_is_kept():
    worst = collapse.WorstEvents()
    for port in (*range(20, 0, -2), *range(1, 30, 2)):
        for ns in (port, 100 * port, 1):
            worst.add(f"{ns} {ns + 1} 5 0 0 2001:db8::1 {port} 2001:db8::2 443\n")
    assert [event["ns"] // 100 for event in worst.events()] == [
        29,
        27,
        25,
        23,
        21,
        20,
        19,
        18,
        17,
        16,
    ]
    assert worst.events()[0]["local"] == "[2001:db8::1]:29"
    assert worst.events()[0]["queued_bytes"] == 2901


@pytest.mark.parametrize(
    ("means", "default_volume", "found", "words"),
    [
        ({}, True, False, "trace under load"),
        ({"total": 100}, True, False, "only probes"),
        ({"total": 100, "queues": 10}, True, False, "does not need the patch"),
        ({"total": 100, "queues": 60}, True, True, "60% of a request's 100 ns: try upstream's"),
        ({"total": 100, "queues": 60}, False, False, "skips what it can"),
    ],
)
def test_crypt(means, default_volume, found, words):
    verdict = crypt.judge(means, default_volume)
    assert (verdict[0], words in verdict[1]) == (found, True)


@pytest.mark.parametrize(("slow", "found"), [(5, False), (20, True)])
def test_connect_goes_by_the_slowest_hundredth(slow, found):
    calls = [{"min_ns": 1 << 13, "count": 1000}, {"min_ns": 1 << 21, "count": slow}]
    assert connect.judge(calls, no_port=0)[0] == found


def test_counters_have_nstats_names():
    text = "Ip: A\nIp: 1\nTcp: MaxConn ActiveOpens\nTcp: -1 4\nTcpExt: PruneCalled\nTcpExt: 2\n"
    assert counters.parse(text) == {"TcpMaxConn": -1, "TcpActiveOpens": 4, "TcpExtPruneCalled": 2}


def test_the_verdict_names_the_event():
    verdict = collapse.judge(46 * 10**6, Counter(), 0, None, "close")[1]
    assert verdict.startswith("A close() with data unread held a CPU for 46 ms: the patch's")


def test_a_socket_is_put_down_to_the_first_process_that_has_it_open():
    with socket.socket() as ours:
        inode = os.fstat(ours.fileno()).st_ino
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["cat"], bufsize=0, pass_fds=[ours.fileno()], **pipes) as child:
            child.stdin.write(b"x")
            child.stdout.read(1)  # by now it has its own name
            assert collapse.owner(inode)[0] == min(os.getpid(), child.pid)
            ours.close()
            assert collapse.owner(inode) == (child.pid, "cat")
    assert collapse.owner(inode) == collapse.owner(0) == (None, None)

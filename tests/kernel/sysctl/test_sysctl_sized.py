# SPDX-License-Identifier: GPL-2.0-only
"""What `size` prints for this kernel, patched or not, has the effect that it is meant to."""

import contextlib
import json
import resource
import socket
import struct
import subprocess

import pytest

from nostall.sysctl.host import live
from nostall_bench.net.daemon import RESET_ON_CLOSE
from sysctl_host import blank_host, nostall

LONG_PATH = ("--rtt=200ms", "--rate=2Gbit")


@pytest.fixture
def apply_sized(tmp_path):
    def apply(*words):
        status, output = nostall("size", *words, "--json")
        assert status == 0, output
        sized, _ = json.JSONDecoder().raw_decode(output[output.index("{") :])
        (file := tmp_path / "65-sized.conf").write_text(sized["file"])
        for command in (["check", file], ["apply", file], ["audit"]):
            status, output = nostall(*command)
            assert status == 0, output
        return sized

    with blank_host():
        yield apply
        nostall("undo")


def test_unpatched_it_stops_at_32_mib_unless_the_stalls_are_accepted(apply_sized):
    apply_sized(*LONG_PATH, "--unpatched")
    assert live.read("net/ipv4/tcp_rmem") == f"8192 262144 {32 << 20}"
    apply_sized(*LONG_PATH, "--unpatched", "--accept-stalls")
    assert int(live.read("net/ipv4/tcp_rmem").split()[2]) >= 128 << 20


def test_a_program_gets_the_buffers_that_it_asks_for(apply_sized):
    def granted():
        with socket.socket() as own:
            for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
                own.setsockopt(socket.SOL_SOCKET, option, 16 << 20)
                yield own.getsockopt(socket.SOL_SOCKET, option)

    assert max(granted()) <= 8 << 20
    apply_sized(*LONG_PATH, "--unpatched", "--own-buffers")
    assert list(granted()) == [32 << 20, 32 << 20]


def waiting_after(attempts):
    """How many of these connections a listener that accepts none holds in its queue."""
    with contextlib.ExitStack() as stack:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (2 * attempts, max(2 * attempts, limits[1])))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=65535))
        for _ in range(attempts):
            client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            stack.enter_context(client)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
            client.connect_ex(listener.getsockname())
        # A listener's tcpi_unacked is the length of its queue.
        info = listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 28)
        return struct.unpack("24xI", info)[0]


def test_the_backlog_holds_clients_that_come_at_once(apply_sized):
    assert waiting_after(4500) <= 4097
    apply_sized("--connections=4500")
    assert waiting_after(4500) > 4400


def test_conntrack_gets_room_if_it_is_loaded_and_is_skipped_if_not(apply_sized):
    subprocess.run(["modprobe", "--quiet", "nf_conntrack"])
    wanted = apply_sized("--connections=50000")["settings"]
    assert wanted["net.netfilter.nf_conntrack_max"] == "131072"
    for key, text in wanted.items():
        if live.path_of(key).exists() or "conntrack" not in key:
            assert live.path_of(key).read_text().split() == text.split()

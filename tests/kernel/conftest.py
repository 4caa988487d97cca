# SPDX-License-Identifier: GPL-2.0-only
"""These tests load modules and write sysctls and disks, so they run only in the lab's guest."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

import pytest

from nostall.process import run
from nostall.sysctl import live
from nostall.vm.initramfs import REPORT_PATTERNS, inside_lab
from scripted_peer import BUFFER, LIMIT, Connection, set_limit

TRACING = Path("/sys/kernel/tracing")
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


@pytest.fixture(scope="session", autouse=True)
def guest():
    if not inside_lab():
        pytest.exit("run these in the guest: nostall vm run -- pytest tests/kernel", returncode=2)
    # A short queue makes cryptd push back, as a busy accelerator would.
    run("modprobe", "cryptd", "cryptd_max_cpu_qlen=4")


@pytest.fixture(autouse=True)
def kernel_log(request):
    """Fail the test during which the kernel reported something."""
    log = os.open("/dev/kmsg", os.O_RDWR | os.O_NONBLOCK)
    os.write(log, f"<7>test {request.node.nodeid}\n".encode())
    os.lseek(log, 0, os.SEEK_END)
    yield
    text = ""
    try:
        while True:
            text += os.read(log, 8192).decode(errors="replace")
    except BlockingIOError:
        os.close(log)
    assert not re.search("|".join(REPORT_PATTERNS.read_text().splitlines()), text), text


@pytest.fixture
def netns():
    """Run the test in a network namespace of its own."""
    home = os.open("/proc/self/ns/net", os.O_RDONLY)
    assert libc.unshare(CLONE_NEWNET) == 0
    yield
    assert libc.setns(home, CLONE_NEWNET) == 0
    os.close(home)


@pytest.fixture
def connection(netns):
    """A connection from the scripted peer, with the limit at half of its buffer."""
    set_limit(LIMIT)
    with contextlib.closing(Connection()) as made:
        made.connect(BUFFER)
        yield made


@pytest.fixture
def slices():
    """A function that returns the tracepoint's events so far."""

    def events():
        lines = re.findall(r"tcp_collapse_slice: (.*)", (TRACING / "trace").read_text())
        return [{k: int(v) for k, v in re.findall(r"(\w+)=(-?\d+)(?: |$)", line)} for line in lines]

    (TRACING / "trace").write_text("")
    with live.temporarily(TRACING / "events/tcp/tcp_collapse_slice/enable", "1"):
        yield events

# SPDX-License-Identifier: GPL-2.0-only
"""These tests load modules and write sysctls and disks, so they run only in the lab's guest."""

import contextlib
import os
import re
import time
from pathlib import Path

import pytest

from booted import FEATURES, SERIES
from nostall.crypt import drivers
from nostall.lab.vm.initramfs import REPORT_PATTERNS_NAME, inside_lab, own_file
from nostall.process import run
from nostall.sysctl.host import live
from scripted_peer import BUFFER, LIMIT, Connection, own_namespace, set_limit

TRACING = Path("/sys/kernel/tracing")
KMEMLEAK = Path("/sys/kernel/debug/kmemleak")
# As the Makefile's DISK_TESTS, and the torture of volumes.
DISK_TESTS = re.compile(r"(?<!de)crypt|inline|xtsproxy|test_disks")


def pytest_collection_modifyitems(items):
    if "dm-crypt" not in FEATURES:
        reason = f"the series {SERIES} has no dm-crypt patches, xtsproxy or fpu_busy"
        for item in items:
            if DISK_TESTS.search(item.nodeid):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session", autouse=True)
def guest():
    if not inside_lab():
        pytest.exit("run these in the guest: nostall vm run -- pytest tests/kernel", returncode=2)
    # A short queue makes cryptd push back, as a busy accelerator would.
    run("modprobe", "cryptd", "cryptd_max_cpu_qlen=4")
    drivers.load_the_cpus_own()


@pytest.fixture(scope="session", autouse=True)
def no_leak(guest):
    """On the debug kernel, end with a search for memory that nothing points to."""
    if not KMEMLEAK.exists():
        yield
        return
    # Under load, a scan can miss a pointer that is on the move.
    KMEMLEAK.write_text("scan=off")
    yield
    # An object is reported once it is 5 s old, and two scans have found it unchanged.
    time.sleep(5)
    for _ in range(2):
        KMEMLEAK.write_text("scan")
    assert KMEMLEAK.read_text() == ""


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
    patterns = own_file(REPORT_PATTERNS_NAME).read_text().splitlines()
    assert not re.search("|".join(patterns), text), text


@pytest.fixture
def netns():
    """Run the test in a network namespace of its own."""
    with own_namespace():
        yield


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

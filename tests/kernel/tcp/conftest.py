# SPDX-License-Identifier: GPL-2.0-only
import gc
import os

import pytest

import tcp_memory
from nostall.sysctl.host import live


@pytest.fixture
def memory_returns():
    gc.collect()
    start = tcp_memory.settled()
    yield start
    tcp_memory.returns_to(start)


@pytest.fixture
def set_tcp_mem():
    """A function, as only the first namespace can see it."""
    with live.path_of("net.ipv4.tcp_mem").open("r+b", buffering=0) as file:
        before = file.read()
        yield lambda size: os.pwrite(file.fileno(), b"%d " % (size // 4096) * 3, 0)
        os.pwrite(file.fileno(), before, 0)

# SPDX-License-Identifier: GPL-2.0-only
import contextlib

import pytest

from nostall.process import run
from sysctl_host import blank_host


@pytest.fixture
def host():
    run("ip", "link", "set", "lo", "up")
    with blank_host() as values:
        yield values


@pytest.fixture
def sockets(host, netns):
    """What holds the sockets of a test that has a namespace of its own."""
    run("ip", "link", "set", "lo", "up")
    with contextlib.ExitStack() as stack:
        yield stack

# SPDX-License-Identifier: GPL-2.0-only
"""The measure that the torture finds leaks with."""

import contextlib
import os

import tcp_memory
from nostall_bench.tcp.peer import MSS
from scripted_peer import BUFFER, Connection


def test_pages_are_counted_exactly_when_another_cpu_frees_them(netns):
    """One CPU reports all that it freed, while the other still holds back some that it charged."""
    start, cpus = tcp_memory.in_use(), os.sched_getaffinity(0)
    try:
        with contextlib.closing(Connection()) as peer:
            os.sched_setaffinity(0, {min(cpus)})
            peer.connect(2 * BUFFER)
            while peer.memory < BUFFER * 3 // 4:
                peer.send(peer.accepted, MSS)
            assert tcp_memory.in_use()[1] - start[1] >= peer.memory // 4096
            os.sched_setaffinity(0, {max(cpus)})
    finally:
        os.sched_setaffinity(0, cpus)
    tcp_memory.returns_to(start)

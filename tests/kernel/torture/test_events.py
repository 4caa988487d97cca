# SPDX-License-Identifier: GPL-2.0-only
"""Large queues that are left behind, while allocations fail and namespaces, cgroups and CPUs go."""

import contextlib
from collections import Counter

import memory_cgroup
import tcp_memory
from chaos import SECOND_CPU
from purge_events import EVENTS
from scripted_peer import Connection, counters, own_namespace, set_limit

WANTED = ("Receive", "Ofo", "Send", "Acked", "Denied")


def one_event(name, percent, allocations):
    fill, happen, _ = EVENTS[name]
    with (
        memory_cgroup.hierarchy() as root,
        memory_cgroup.created(root) as cgroup,
        own_namespace(),
        contextlib.closing(Connection()) as peer,
    ):
        with cgroup.entered():
            peer.renew_socket()
        set_limit(1)
        filled = fill(peer)
        allocations.fail(percent)
        # With most allocations failing, the packet itself may be lost.
        with contextlib.suppress(OSError):
            happen(peer, filled)
        allocations.fail(0)
        return Counter(counters())


def test_all_that_is_deferred_comes_back(rounds, allocations):
    start, totals = tcp_memory.in_use(), Counter()
    for choose in rounds(0.08):
        for name in choose.sample(list(EVENTS), len(EVENTS)):
            totals += one_event(name, choose.choice([0, 0, 0, 20]), allocations)
            if choose.random() < 0.2:
                SECOND_CPU.write_text("0")
                SECOND_CPU.write_text("1")
    for name in EVENTS:
        if not totals[f"TCPCollapsePurge{EVENTS[name][2]}"]:
            totals += one_event(name, 0, allocations)
    totals += one_event("close", 100, allocations)
    counts = {kind: totals[f"TCPCollapsePurge{kind}"] for kind in WANTED}
    print(counts)
    assert all(counts.values())
    tcp_memory.returns_to(start)

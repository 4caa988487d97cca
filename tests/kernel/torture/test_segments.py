# SPDX-License-Identifier: GPL-2.0-only
"""Random segments from the scripted peer, with allocations failing and a cgroup full."""

import contextlib

import memory_cgroup
import tcp_memory
from nostall.errors import CheckFailedError
from nostall.sysctl.host import live
from scripted_peer import Connection, assert_sliced_and_evicted, counters, set_limit
from segment_script import Script


def is_set(name):
    path = live.path_of(f"net.ipv4.{name}")
    return path.exists() and int(path.read_text()) != 0


def finish(script, may_have_shrunk):
    """A stock kernel can shrink its window to nothing over a hole, for good. The limit ends it."""
    try:
        script.finish()
    except CheckFailedError as error:
        if "stuck" not in str(error) or is_set("tcp_collapse_max_bytes") or not may_have_shrunk:
            raise
        print(f"With the limit off, {error}")
        set_limit(1)
        script.finish()


def test_the_reader_gets_what_the_model_says(netns, rounds, allocations):
    start, count = tcp_memory.in_use(), 0
    with (
        memory_cgroup.hierarchy() as root,
        memory_cgroup.created(root) as cgroup,
        contextlib.closing(Connection()) as peer,
    ):
        with cgroup.entered():
            peer.renew_socket()
        for choose in rounds(0.16):
            script, may_have_shrunk = Script(peer, choose), is_set("tcp_shrink_window")
            for _ in range(choose.randint(10, 60)):
                allocations.fail(choose.choice([0, 0, 2, 20]))
                cgroup.limit(choose.choice(["max", "max", cgroup.used]))
                script.step()
                may_have_shrunk |= is_set("tcp_shrink_window")
                if choose.random() < 0.05:
                    script.squeeze()
            allocations.fail(0)
            cgroup.limit("max")
            finish(script, may_have_shrunk)
            peer.disconnect()
            count += 1
        times_full = cgroup.times_full
    print(f"{count} scripted connections, whose cgroup was full {times_full} times")
    assert times_full
    assert_sliced_and_evicted(counters())
    assert counters()["TCPCollapseOfoPacked"]
    tcp_memory.returns_to(start)

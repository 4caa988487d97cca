# SPDX-License-Identifier: GPL-2.0-only
"""Random segments from the scripted peer, with allocations failing."""

import contextlib

import tcp_memory
from scripted_peer import Connection, assert_packed_and_drained, assert_sliced_and_evicted, counters
from segment_script import Script


def test_the_reader_gets_what_the_model_says(netns, rounds, allocations):
    start, count = tcp_memory.in_use(), 0
    with contextlib.closing(Connection()) as peer:
        for choose in rounds(0.16):
            script = Script(peer, choose)
            for _ in range(choose.randint(10, 60)):
                allocations.fail(choose.choice([0, 0, 2, 20]))
                script.step()
                if choose.random() < 0.05:
                    script.squeeze()
            allocations.fail(0)
            script.finish()
            peer.disconnect()
            count += 1
    print(f"{count} scripted connections")
    assert_sliced_and_evicted(counters())
    assert_packed_and_drained(counters())
    tcp_memory.returns_to(start)

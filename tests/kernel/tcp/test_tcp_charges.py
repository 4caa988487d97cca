# SPDX-License-Identifier: GPL-2.0-only
"""The limit puts neither tcp_mem nor a cgroup under pressure where stock would not."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

import memory_cgroup
import tcp_memory
from booted import KERNEL
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import MSS, WARM_UP
from purge_events import EVENTS, SIZE
from scripted_peer import (
    BUFFER,
    LIMIT,
    Connection,
    counters,
    drops,
    pending,
    purges,
    set_limit,
    set_sysctl,
)
from workers import worker_held_up

WINDOW = 4 << 20
# Each CPU charges a cgroup in batches.
BATCHES = 512 << 10
# A large one that no program in the guest has open.
UNREAD_FILE = Path(shutil.which("qemu-system-x86_64"))


@pytest.fixture
def cgroup():
    with memory_cgroup.hierarchy() as root, memory_cgroup.created(root) as made:
        yield made


@pytest.fixture
def peer(memory_returns, cgroup, netns):
    set_limit(1)
    with contextlib.closing(Connection()) as made:
        with cgroup.entered():
            made.renew_socket()
        yield made


@pytest.mark.parametrize("event", EVENTS)
def test_tcp_mem_does_not_count_what_is_pending(peer, memory_returns, event):
    fill, happen, _ = EVENTS[event]
    filled = fill(peer)
    tcp_memory.in_use()  # its files are then in memory
    with worker_held_up():
        happen(peer, filled)
        pages = tcp_memory.in_use()[1] - memory_returns[1]
        assert pending()
    # A partial ACK leaves that much.
    assert 0 <= pages * 4096 < SIZE // 5


def test_a_cgroup_does_not_count_unread_data_that_is_pending(peer, cgroup):
    peer.connect(2 * WINDOW)
    peer.send_small(WINDOW // MSS, MSS)
    assert cgroup.used > WINDOW
    with worker_held_up():
        peer.socket.close()
        used = cgroup.used
        assert pending()
    assert used < 2 * BATCHES


@pytest.mark.parametrize("limit", [0, 1], ids=["limit off", "limit on"])
@pytest.mark.parametrize("bound", ["tcp_mem", "cgroup"])
def test_a_writer_refills_its_buffer_before_the_worker_runs(
    set_tcp_mem, peer, cgroup, bound, limit
):
    set_limit(limit)
    flight = Flight(peer)
    {"tcp_mem": set_tcp_mem, "cgroup": cgroup.limit}[bound](WINDOW * 7 // 4)
    flight.launch(WINDOW)
    with worker_held_up():
        flight.acknowledge()
        taken = peer.socket.send(bytes(WINDOW))
        assert bool(pending()) == bool(limit)
    assert taken == WINDOW
    assert (counters()["TCPMemoryPressures"], cgroup.times_full) == (0, 0)


def overflowing_with_gaps(peer):
    """Nothing can collapse them. Returns the offset of the next."""
    set_limit(LIMIT)
    peer.connect(BUFFER)
    return peer.fill_with_gaps(WARM_UP + 1)


def test_the_overdraft_is_charged_to_the_cgroup(peer, cgroup):
    end = peer.spend_overdraft(overflowing_with_gaps(peer))
    assert 1.4 * BUFFER < peer.memory <= cgroup.used
    peer.finish(end)


@pytest.mark.parametrize("limit", [0, LIMIT], ids=["limit off", "limit on"])
@pytest.mark.parametrize("bound", ["tcp_mem", "cgroup"])
def test_the_overdraft_causes_no_pressure(set_tcp_mem, peer, cgroup, bound, limit):
    # A socket that is large enough to hide what the CPUs have yet to report.
    peer.stream = bytes(10 * WINDOW)
    set_limit(0)
    # With the peer's own scale, out-of-order data would not open an older kernel's window.
    set_sysctl("tcp_adv_win_scale", 2)
    peer.connect(12 * WINDOW)
    while peer.memory < 5.8 * WINDOW:
        peer.send(end := WARM_UP + 1 + peer.segments * (MSS + 1), MSS)
    {"tcp_mem": set_tcp_mem, "cgroup": cgroup.limit}[bound](7 * WINDOW)
    peer.set_buffer(6 * WINDOW)
    set_limit(limit)
    for _ in range(2 * WINDOW // MSS):
        peer.send(end := end + MSS + 1, MSS)
    assert (counters()["TCPMemoryPressures"], cgroup.times_full) == (0, 0)
    # Before 6.2, a kernel drops queued segments instead of the new one.
    assert counters()["TCPOFODrop"] or (KERNEL < (6, 2) and counters()["OfoPruned"])
    assert bool(counters()["TCPCollapseOverdraft"]) == bool(limit)


@pytest.mark.parametrize("bound", ["memory.high", "memory.max"])
def test_a_cgroups_idle_cache_is_no_reason_to_stall(peer, cgroup, bound):
    with cgroup.entered(), UNREAD_FILE.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.read(3 * BUFFER)
    start = overflowing_with_gaps(peer)
    assert cgroup.idle_cache > 2 * BUFFER
    cgroup.limit(cgroup.used, bound)
    peer.spend_overdraft(start)
    borrowed = peer.memory > 1.4 * BUFFER
    # It is one where the cgroup would refuse the charge, and the segment would be lost.
    # Between 5.10 and 6.1, that depends on a backport.
    if bound == "memory.high" or KERNEL >= (6, 1):
        assert borrowed
    elif KERNEL == (5, 10) or not borrowed:
        assert counters()["TCPCollapseOverdraft"] == 0


def test_the_cgroup_can_go_while_work_is_pending(memory_returns, netns):
    set_limit(1)
    with memory_cgroup.hierarchy() as root, contextlib.closing(Connection()) as peer:
        with memory_cgroup.created(root) as cgroup:
            with cgroup.entered():
                peer.renew_socket()
            fill, happen, kind = EVENTS["close"]
            fill(peer)
        happen(peer, None)
        assert purges() == {kind: 1}


def test_with_no_overdraft_to_be_had_loose_data_behind_dense_is_found_at_once(peer, cgroup):
    """One slice does not get past the dense data, and the stock collapse would inflate that."""
    set_limit(LIMIT)
    peer.stream = bytes(10 * WINDOW)
    peer.connect(16 * WINDOW)
    peer.fill(BUFFER)
    peer.send_small(3 * WINDOW // MSS, MSS - 1, overlap=1)  # or they would coalesce
    peer.set_buffer(before := peer.memory - 1000)
    cgroup.limit(cgroup.used)
    peer.send(end := peer.accepted + MSS, 1)
    assert drops() == {}
    assert peer.memory < before - BUFFER // 2
    assert counters()["TCPCollapseOverdraft"] == 0
    cgroup.limit("max")
    peer.finish(end)

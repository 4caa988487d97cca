# SPDX-License-Identifier: GPL-2.0-only
"""What was seen of a connection. A verdict needs nothing else, so these can be replayed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nostall.proc.records import FullCgroup, Namespace, Owner


class Sample(NamedTuple):
    """One look at a socket. Sizes are in bytes, and rates in bytes per second."""

    at_us: int
    # Totals since the connection began.
    acked: int
    received: int
    segments_sent: int
    segments_resent: int
    out_of_order: int
    dropped: int
    peer_window_us: int
    # The path. A round trip that was never measured is 0.
    rtt_us: int
    min_rtt_us: int
    receiver_rtt_us: int
    # Sending.
    unacked: int  # written and not yet acknowledged, whether sent or not
    unsent: int
    send_memory: int
    send_buffer: int
    segment_size: int
    congestion_window: int  # in segments
    peer_window: int
    pacing_cap: int  # 0 for none
    bbr_estimate: int  # 0 unless the algorithm is BBR
    # Receiving.
    unread: int
    receive_memory: int
    receive_buffer: int
    window_threshold: int
    window: int | None  # reported from Linux 6.2
    window_scale: int | None  # None if the ends did not agree on scaling


class Settings(NamedTuple):
    """The sysctls that a connection lives under. None where a namespace hides one."""

    tcp_rmem: Sequence[int]
    tcp_wmem: Sequence[int]
    autotuning: bool
    window_scaling: bool
    rmem_max: int | None
    wmem_max: int | None
    notsent_lowat: int = 2**32 - 1


class Memory(NamedTuple):
    """TCP's memory on the whole host, in bytes, while we watched."""

    used: int  # the most that was seen
    limits: Sequence[int] | None  # tcp_mem
    pressure: bool


class RateCap(NamedTuple):
    """The `maxrate` of an fq qdisc, in bytes per second."""

    device: str
    rate: int


class Observation(NamedTuple):
    samples: Sequence[Sample]
    settings: Settings
    memory: Memory
    full_cgroup: FullCgroup | None = None
    rate_caps: Sequence[RateCap] = ()


class Connection(NamedTuple):
    local: str
    remote: str
    namespace: Namespace
    owner: Owner | None
    observation: Observation

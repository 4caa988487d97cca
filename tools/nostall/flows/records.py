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
    window_scale: int | None  # None if the ends did not agree on scaling
    # Totals of segments, in order or not.
    delivered: int = 0
    segments_received: int = 0
    needless_resends: int = 0
    timeouts: int = 0  # in a row
    in_this_host: int = 0  # sent, and still in a qdisc or the card
    is_subflow: bool = False  # of MPTCP, which only root is told

    @property
    def in_flight(self) -> int:
        return self.unacked - self.unsent


class Settings(NamedTuple):
    """The sysctls that a connection lives under. None where a namespace hides one."""

    tcp_rmem: Sequence[int]
    tcp_wmem: Sequence[int]
    autotuning: bool
    window_scaling: bool
    rmem_max: int | None
    wmem_max: int | None
    notsent_lowat: int = 2**32 - 1
    slow_start_after_idle: bool = True
    mtu_probing: bool = False
    collapse_limit: int | None = None


class Memory(NamedTuple):
    """TCP's memory on the whole host, in bytes, while we watched."""

    used: int  # the most that was seen
    limits: Sequence[int] | None  # tcp_mem
    pressure: bool
    reclaiming: bool = False  # the host was short of memory, which also keeps buffers from growing


class RateCap(NamedTuple):
    """The `maxrate` of an fq qdisc, in bytes per second."""

    device: str
    rate: int


class Shaper(NamedTuple):
    """A qdisc on the connection's way out that holds packets back on purpose."""

    device: str
    kind: str
    is_root: bool
    holding: float  # the share of our looks at which it had a backlog
    backlog: int  # the largest
    drops: int


class HostDrops(NamedTuple):
    """Packets of any connection that this host dropped on their way in or out."""

    packets: int
    place: str


class CpuUse(NamedTuple):
    """Shares of the time, for the owner's busiest thread."""

    running: float
    queued: float
    throttled_cgroup: str | None


class Observation(NamedTuple):
    samples: Sequence[Sample]
    settings: Settings
    memory: Memory
    full_cgroup: FullCgroup | None = None
    rate_caps: Sequence[RateCap] = ()
    shaper: Shaper | None = None
    host_drops: HostDrops | None = None
    cpu: CpuUse | None = None


class Closing(NamedTuple):
    """The totals of a connection that has ended."""

    sent: int
    resent: int  # bytes, less those that proved needless
    received: int
    out_of_order: int
    min_rtt_us: int
    busy_us: int
    peer_window_us: int


class Connection(NamedTuple):
    local: str
    remote: str
    namespace: Namespace
    owner: Owner | None
    observation: Observation


class Service(NamedTuple):
    """Connections that ended while we watched, and share a listener or a destination."""

    endpoint: str
    is_ours: bool  # whether this host is the server
    namespace: Namespace
    closings: Sequence[Closing]

    @property
    def moved(self) -> int:
        return sum(each.sent + each.received for each in self.closings)

# SPDX-License-Identifier: GPL-2.0-only
"""TCP's counters and memory, in this network namespace and in the others."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nostall.metrics.samples import Sample
from nostall.proc import counters, namespaces
from nostall.proc.files import NET
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall.trace.bpftrace import Bucket

OVERFLOWS = "nostall_tcp_overflow_seconds"
# From a microsecond to 4 s, always all of them: Prometheus cannot add up unlike buckets.
_BUCKET_EDGES_NS = [1 << bits for bits in range(10, 33)]
_SLICE_PREFIX = "TCPCollapseSlice"
# TcpExt's name, ours, and its meaning.
_TCP_COUNTERS = {
    "TCPRcvCollapsed": ("collapsed_packets", "Packets freed by collapsing a receive queue."),
    "PruneCalled": ("prune_calls", "Times that a socket had to make room for a segment."),
    "RcvPruned": ("prune_failures", "Times that making room failed."),
    "OfoPruned": ("out_of_order_prunes", "Times that out-of-order data was dropped for room."),
    "TCPRcvQDrop": ("receive_queue_drops", "In-order segments dropped for lack of memory."),
    "TCPOFODrop": ("out_of_order_drops", "Out-of-order segments dropped for lack of memory."),
    "TCPZeroWindowDrop": ("zero_window_drops", "Segments dropped because the window was shut."),
    "TCPMemoryPressures": ("memory_pressures", "Times that TCP came under memory pressure."),
    "TCPAbortOnMemory": ("memory_aborts", "Connections reset for lack of memory."),
    "TCPCollapseSlice": ("collapse_slices", "Slices of a receive queue that were collapsed."),
    "TCPCollapseSliceFreed": ("collapse_slice_freed_bytes", "Bytes that slices freed."),
    "TCPCollapseSliceShort": ("collapse_slices_short", "Slices that did not make room."),
    "TCPCollapseSliceEvicted": ("collapse_slice_evicted_bytes", "Bytes that slices evicted."),
    "TCPCollapseOverdraft": (
        "collapse_overdrafts",
        "Segments admitted beyond the buffer while slices caught up.",
    ),
    "TCPCollapsePurgeQueued": ("purge_queued_bytes", "Bytes that were left to the worker to free."),
    "TCPCollapsePurgeDone": ("purge_done_bytes", "Bytes that the worker has finished with."),
    "TCPCollapsePurgeDenied": ("purges_denied", "Large queues that were freed on the spot."),
}


def tcp_samples(netstat: str) -> Iterator[Sample]:
    for nstat_name, count in counters.parse(netstat).items():
        counter = nstat_name.removeprefix("TcpExt")
        if counter in _TCP_COUNTERS or counter.startswith(_SLICE_PREFIX):
            # A kernel patched by a later release can have counters that we have no name for.
            derived = f"collapse_slice_{counter.removeprefix(_SLICE_PREFIX).lower()}"
            name, meaning = _TCP_COUNTERS.get(counter, (derived, "A counter of the TCP patch."))
            yield Sample(f"nostall_tcp_{name}_total", f"{meaning} TcpExt {counter}.", count)


def memory_samples(sockstat: str, protocols: str, tcp_mem: str, page_size: int) -> Iterator[Sample]:
    """These are the whole host's, whichever namespace reads them."""
    for pages in re.findall(r"(?m)^TCP:.* mem (\d+)", sockstat):
        meaning = "Memory that all TCP sockets hold."
        yield Sample("nostall_tcp_memory_bytes", meaning, int(pages) * page_size)
    for threshold, pages in zip(("low", "pressure", "high"), tcp_mem.split()):
        meaning, labels = "The fields of net.ipv4.tcp_mem.", {"threshold": threshold}
        yield Sample("nostall_tcp_memory_limit_bytes", meaning, int(pages) * page_size, labels)
    for pressed in re.findall(r"(?m)^TCP +\S+ +\S+ +\S+ +(yes|no) ", protocols):
        meaning = "Whether TCP is under memory pressure now. A cgroup's own does not count."
        yield Sample("nostall_tcp_memory_pressure", meaning, int(pressed == "yes"))


def overflow_samples(buckets: Sequence[Bucket], total_ns: int) -> Iterator[Sample]:
    """The histogram of `trace collapse`."""

    def part(suffix: str, value: float, **labels: str) -> Sample:
        meaning = "How long a receive buffer's overflow held a CPU."
        return Sample(f"{OVERFLOWS}_{suffix}", meaning, value, labels, OVERFLOWS)

    for edge in _BUCKET_EDGES_NS:
        below = sum(bucket["count"] for bucket in buckets if bucket["max_ns"] < edge)
        yield part("bucket", below, le=str(edge / 1e9))
    count = sum(bucket["count"] for bucket in buckets)
    yield part("bucket", count, le="+Inf")
    yield part("sum", total_ns / 1e9)
    yield part("count", count)


def _of_namespace() -> Iterator[Sample]:
    yield from tcp_samples((NET / "netstat").read_text())
    if (limit := live.path_of(profiles.COLLAPSE_LIMIT_KEY)).exists():
        meaning = f"{profiles.COLLAPSE_LIMIT_KEY}; absent on a kernel without the patch."
        yield Sample("nostall_tcp_collapse_limit_bytes", meaning, int(limit.read_text()))


def of_host() -> Iterator[Sample]:
    yield from _of_namespace()
    # A container has no tcp_mem.
    tcp_mem = live.read_all(["net/ipv4/tcp_mem"]).get("net/ipv4/tcp_mem") or ""
    sockstat, protocols = ((NET / name).read_text() for name in ("sockstat", "protocols"))
    yield from memory_samples(sockstat, protocols, tcp_mem, os.sysconf("SC_PAGE_SIZE"))


def of_other_namespaces() -> Iterator[Sample]:
    others = namespaces.others()
    bearers = Counter(namespace.name for namespace in others)
    for namespace in others:
        name = namespace.name or ""
        # node_exporter rejects a series that comes twice.
        if bearers[name] > 1:
            name += f" net:[{namespaces.identity(namespace)}]"
        try:
            with namespaces.entered(namespace):
                samples = list(_of_namespace())
        except (FileNotFoundError, ProcessLookupError):
            continue  # its container has just ended
        for sample in samples:
            yield sample._replace(
                name=sample.name.replace("nostall_", "nostall_netns_", 1), labels={"netns": name}
            )

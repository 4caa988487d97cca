# SPDX-License-Identifier: GPL-2.0-only
"""What happens around a followed connection: in its owner, and in its namespace's queues."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Sequence

from nostall.flows.diag import Socket
from nostall.flows.records import CpuUse, HostDrops, RateCap, Shaper
from nostall.proc import cgroups, counters, links, owners
from nostall.proc.records import FullCgroup, Owner


class Program:
    """A socket's owner, from the time at which this is made."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self._cgroups = cgroups.lineage(owner.cgroup) if owner.cgroup else []
        self._began = time.monotonic_ns()
        self._threads = owners.thread_times(owner.pid)
        self._memory, self._cpu = cgroups.memory(self._cgroups), cgroups.cpu(self._cgroups)

    @functools.cached_property
    def outcome(self) -> tuple[FullCgroup | None, CpuUse | None]:
        return self._full_cgroup(), self._cpu_use()

    def _full_cgroup(self) -> FullCgroup | None:
        full = cgroups.full(self._memory, cgroups.memory(self._cgroups))
        return next((FullCgroup(*each) for each in full.items()), None)

    def _cpu_use(self) -> CpuUse | None:
        """None once it has ended."""
        threads, elapsed = owners.thread_times(self.owner.pid), time.monotonic_ns() - self._began
        throttled = cgroups.throttled(self._cpu, cgroups.cpu(self._cgroups))
        uses = [
            CpuUse(
                (now.running_ns - self._threads[thread].running_ns) / elapsed,
                (now.queued_ns - self._threads[thread].queued_ns) / elapsed,
                min(throttled, default=None),
            )
            for thread, now in threads.items()
            if thread in self._threads
        ]
        return max(uses, key=lambda use: use.running + use.queued, default=None)


class Queues:
    """A namespace's qdiscs, cards and input backlog. Use it from inside the namespace."""

    def __init__(self) -> None:
        self._links, self._qdiscs = [links.links()], [links.qdiscs()]
        self._backlog_drops = [_backlog_drops()]
        self._began, self._seconds = time.monotonic(), 1.0
        self.has_shaper = any(each.kind in links.SHAPERS for each in self._qdiscs[0].values())

    def look(self) -> None:
        self._qdiscs.append(links.qdiscs())

    def end(self) -> None:
        self._seconds = time.monotonic() - self._began
        self._links.append(links.links())
        self._qdiscs.append(links.qdiscs())
        self._backlog_drops.append(_backlog_drops())

    def around(self, socket: Socket) -> tuple[Sequence[RateCap], Shaper | None, HostDrops | None]:
        device = links.device_between(socket.local.address, socket.remote.address)
        if device is None or not all(device in each for each in self._links):
            return [], None, None
        before, after = (each[device] for each in self._links)
        caps, shapers = [], []
        drops = {
            "its input backlog": self._backlog_drops[1] - self._backlog_drops[0],
            f"the receive ring of {after.name}": after.ring_drops - before.ring_drops,
        }
        for place, qdisc in self._qdiscs[-1].items():
            if place.device != device:
                continue
            looks = [each[place] for each in self._qdiscs if place in each]
            dropped = (qdisc.drops - looks[0].drops) % 2**32
            if qdisc.kind == "fq" and qdisc.rate:
                caps.append(RateCap(after.name, qdisc.rate))
            # netem also holds packets merely to delay them.
            sent = (qdisc.sent - looks[0].sent) / self._seconds
            delays = qdisc.kind == "netem" and (not qdisc.rate or sent < 0.7 * qdisc.rate)
            if qdisc.kind in links.SHAPERS and not delays:
                backlogs = [look.backlog for look in looks]
                holding = sum(map(bool, backlogs)) / len(looks)
                shapers.append(
                    Shaper(after.name, qdisc.kind, qdisc.is_root, holding, max(backlogs), dropped)
                )
            elif qdisc.is_root:
                drops[f"the qdisc {qdisc.kind} on {after.name}"] = dropped
        worst = max(HostDrops(count, place) for place, count in drops.items())
        shaper = max(shapers, key=lambda each: each.holding, default=None)
        return caps, shaper, worst if worst.packets else None


def _backlog_drops() -> int:
    with contextlib.suppress(OSError):
        return counters.backlog_drops()
    return 0

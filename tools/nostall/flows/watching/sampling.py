# SPDX-License-Identifier: GPL-2.0-only
"""Watching a host: walks over all sockets find the busiest, and only those are followed."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.flows import tunables
from nostall.flows.diag import Closings, Diag, Socket, Traffic
from nostall.flows.records import Closing, Connection, Memory, Observation, Sample, Service
from nostall.flows.tunables import HostKeys
from nostall.flows.watching.choosing import SPARE_CONNECTIONS, Busy, Census, Selection
from nostall.flows.watching.surroundings import Program, Queues
from nostall.proc import counters, namespaces, owners, pressure
from nostall.proc.records import Namespace

# The time is cut into periods, each of which ends with a walk. The first has no samples.
LEAST_PERIODS = 6
LONGEST_PERIOD = 2.0
STEPS_IN_A_PERIOD = 8
KEPT_SAMPLES = 800
# With more, a walk is repeated only when the traffic grows.
FEW_SOCKETS = 2000
ENOUGH_CLOSINGS = 500
MOST_NAMESPACES_HEARD = 200  # each takes a file descriptor


class Watch(NamedTuple):
    connections: Sequence[Connection]
    sockets: int  # all that the selection admits, busy or not
    host: HostKeys
    unseen: Sequence[str]  # what could not be read, and why
    services: Sequence[Service]
    data_moved: bool


def watch(seconds: float, selection: Selection, places: Sequence[Namespace]) -> Watch:
    with contextlib.ExitStack() as stack:
        return _Watcher(selection, places, stack).run(seconds)


def _sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)


class _Watcher:
    def __init__(
        self, selection: Selection, places: Sequence[Namespace], stack: contextlib.ExitStack
    ) -> None:
        self._selection, self._places, self._stack = selection, places, stack
        self._host = tunables.host_keys()
        self._memory = tunables.memory(self._host)
        self._census = Census(selection)
        self._unseen: list[str] = []
        self._followed: dict[Busy, deque[Sample]] = {}
        self._ended: set[Busy] = set()
        self._programs: dict[int, Program | None] = {}  # by the socket's inode
        self._diags: dict[Namespace, Diag] = {}
        self._queues: dict[Namespace, Queues] = {}
        self._listening: dict[Namespace, Closings] = {}
        self._closings: dict[Namespace, list[tuple[Socket, Closing]]] = {}

    def run(self, seconds: float) -> Watch:
        started, reclaimed = time.monotonic(), pressure.pages_reclaimed()
        periods = max(math.ceil(seconds / LONGEST_PERIOD), LEAST_PERIODS)
        period = seconds / periods
        segments = [self._segments()]
        self._census.begin(self._walks())
        self._listen()
        _sleep_until(started + period)
        segments.append(self._segments())
        self._choose()
        self._find_owners()
        walked_at = segments[1] - segments[0]
        for _ in range(1, periods):
            self._follow(period)
            segments.append(self._segments())
            traffic = segments[-1] - segments[-2]
            if self._census.sockets <= FEW_SOCKETS or traffic > 1.5 * walked_at + 10:
                walked_at = traffic
                self._choose()
            if self._census.sockets <= FEW_SOCKETS:
                self._find_owners()
            self._hear_closings()
        if any(len(self._followed[busy]) < 2 for busy in self._running()):
            time.sleep(min(period / 2, 0.2))  # for the rate of those that have only now begun
            self._sample(self._running())
        self._find_owners()
        memory = self._memory._replace(reclaiming=pressure.pages_reclaimed() > reclaimed)
        connections, services = list(self._connections(memory)), list(self._services())
        # Segments tell of connections that no walk met, but not of whose they were.
        unselected = self._selection.peer is None and self._selection.port is None
        moved = self._census.moved or services or (unselected and segments[-1] > segments[0])
        unseen = list(dict.fromkeys(self._unseen))
        return Watch(connections, self._census.sockets, self._host, unseen, services, bool(moved))

    @contextlib.contextmanager
    def _visiting(self, namespace: Namespace) -> Iterator[bool]:
        """False if it cannot be entered: a container may end at any time."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(namespaces.entered(namespace))
            except OSError as error:
                self._unseen.append(f"the namespace {namespace.name}: {error.strerror}")
                yield False
            else:
                yield True

    @contextlib.contextmanager
    def _if_possible(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (NostallError, OSError) as error:
            self._unseen.append(f"{subject}, since {error}")

    def _segments(self) -> int:
        total = 0
        for namespace in self._places:
            with self._visiting(namespace) as inside, contextlib.suppress(OSError):
                total += counters.tcp_segments() if inside else 0
        return total

    def _walks(self) -> Iterator[tuple[Namespace, Iterator[Traffic]]]:
        for namespace in self._places:
            with self._visiting(namespace) as inside:
                if not inside:
                    continue
                diag = Diag()
            with contextlib.closing(diag):
                yield namespace, diag.traffic()

    def _running(self) -> list[Busy]:
        return [busy for busy in self._followed if busy not in self._ended]

    def _choose(self) -> None:
        chosen = self._census.busiest(self._walks())
        for namespace in dict.fromkeys(busy.namespace for busy in chosen):
            if namespace not in self._diags:
                self._open(namespace)
        new = [b for b in chosen if b not in self._followed and b.namespace in self._diags]
        self._followed.update((busy, deque(maxlen=KEPT_SAMPLES)) for busy in new)
        self._sample(new)
        others = sorted(self._followed.keys() - set(chosen), key=self._moved, reverse=True)
        for busy in others[self._selection.top + SPARE_CONNECTIONS :]:
            del self._followed[busy]
            self._ended.discard(busy)

    def _moved(self, busy: Busy) -> int:
        totals = [sample.acked + sample.received for sample in self._followed[busy]]
        return totals[-1] - totals[0] if totals else 0

    def _open(self, namespace: Namespace) -> None:
        with self._visiting(namespace) as inside:
            if inside:
                self._diags[namespace] = self._stack.enter_context(contextlib.closing(Diag()))
                with self._if_possible("this host's own queues, which would pass for the path"):
                    self._queues[namespace] = Queues()

    def _find_owners(self) -> None:
        inodes = {busy.inode for busy in self._followed} - self._programs.keys()
        found = owners.of_sockets(inodes) if inodes else {}
        programs = {owner: Program(owner) for owner in set(found.values())}
        self._programs.update((i, programs[found[i]] if i in found else None) for i in inodes)

    def _sample(self, followed: Sequence[Busy]) -> None:
        for busy in followed:
            if sample := self._diags[busy.namespace].sample(busy.socket):
                self._followed[busy].append(sample)
            else:
                self._ended.add(busy)

    def _follow(self, period: float) -> None:
        started, step = time.monotonic(), period / STEPS_IN_A_PERIOD
        for number in range(STEPS_IN_A_PERIOD if self._running() else 0):
            # At even steps, a flow that sends once a round trip could be seen in one phase only.
            _sleep_until(started + step * (number + random.random()))
            self._sample(self._running())
            self._sample_again(step)
            if number % 2:
                self._look_around()
        _sleep_until(started + period)
        self._memory = tunables.memory(self._host, self._memory)

    def _sample_again(self, step: float) -> None:
        """A quarter of a round trip later, which shows whether data flows evenly or in bursts."""
        due = []
        for busy in self._running():
            samples = self._followed[busy]
            earlier, last = samples[-min(len(samples), 3)], samples[-1]
            sent, received = last.acked - earlier.acked, last.received - earlier.received
            gap = (last.rtt_us if sent > received else last.receiver_rtt_us) / 4e6
            if sent + received > 2 * last.segment_size and gap < step / 2:
                due.append((last.at_us / 1e6 + gap, busy))
        for moment, busy in sorted(due, key=lambda each: each[0]):
            _sleep_until(moment)
            self._sample([busy])

    def _look_around(self) -> None:
        self._memory = tunables.memory(self._host, self._memory)
        for namespace, queues in self._queues.items():
            if queues.has_shaper:
                with self._visiting(namespace) as inside:
                    if inside:
                        queues.look()

    def _listen(self) -> None:
        for namespace in self._places[:MOST_NAMESPACES_HEARD]:
            with self._visiting(namespace) as inside, self._if_possible("short connections"):
                if inside:
                    listener = self._stack.enter_context(contextlib.closing(Closings()))
                    self._listening[namespace], self._closings[namespace] = listener, []
        if left_out := len(self._places[MOST_NAMESPACES_HEARD:]):
            self._unseen.append(f"short connections in {left_out} of the namespaces")

    def _hear_closings(self) -> None:
        for namespace, listener in list(self._listening.items()):
            heard = self._closings[namespace]
            heard += itertools.islice(listener.since_last_asked(), ENOUGH_CLOSINGS)
            if len(heard) >= ENOUGH_CLOSINGS:
                self._listening.pop(namespace).close()

    def _connections(self, memory: Memory) -> Iterator[Connection]:
        for namespace in self._diags:
            with self._visiting(namespace) as inside:
                if not inside:
                    continue
                settings, queues = tunables.settings(self._host), self._queues.get(namespace)
                if queues:
                    queues.end()
                here = [
                    (
                        busy,
                        tuple(samples),
                        queues.around(busy.socket) if queues else ((), None, None),
                    )
                    for busy, samples in self._followed.items()
                    if busy.namespace == namespace and len(samples) > 1
                ]
            for (socket, inode, _), samples, around in here:
                program = self._programs.get(inode)
                cgroup, cpu = program.outcome if program else (None, None)
                seen = Observation(samples, settings, memory, cgroup, *around, cpu)
                owner = program.owner if program else None
                yield Connection(str(socket.local), str(socket.remote), namespace, owner, seen)

    def _services(self) -> Iterator[Service]:
        for namespace, heard in self._closings.items():
            short = [
                (socket, closing)
                for socket, closing in heard
                if closing.sent + closing.received
                and self._selection.admits(socket)
                # The totals of an old one say nothing about now.
                and not self._census.was_there_at_first(socket)
            ]
            if not short:
                continue
            with self._visiting(namespace) as inside:
                if not inside:
                    continue
                with contextlib.closing(Diag()) as diag:
                    served = {listener.socket.local_port for listener in diag.listeners()}
            groups: dict[tuple[str, bool], list[Closing]] = {}
            for socket, closing in short:
                ours = socket.local_port in served
                key = str(socket.local if ours else socket.remote), ours
                groups.setdefault(key, []).append(closing)
            yield from (Service(*key, namespace, group) for key, group in groups.items())

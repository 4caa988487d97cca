# SPDX-License-Identifier: GPL-2.0-only
"""What a check is, what it is given, and what it answers."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, Union, cast

from nostall.advice import Advice
from nostall.errors import NostallError
from nostall.flows.remedies import Machine
from nostall.flows.report import Report
from nostall.proc import counters, namespaces
from nostall.proc.records import Namespace
from nostall.sysctl.files.sources import File

T = TypeVar("T")
Reader = Callable[[], object]
# What a reader gave, or the error that it raised, by the reader and its arguments.
Readings = dict[tuple[Any, ...], object]


class Finding(NamedTuple):
    code: str
    evidence: str
    advice: Advice
    namespace: str | None = None  # filled in for a check that runs in each
    explains: Sequence[str] = ()  # among the counts of doctor/unexplained.py


class Note(NamedTuple):
    text: str


class History(NamedTuple):
    """Events since boot, of which there were none while we watched."""

    what: str
    events: int


class PatchVerdict(NamedTuple):
    patch: str
    helps: str  # yes, maybe, no, in use or unknown
    reason: str


Answer = Union[Finding, Note, History, PatchVerdict]


class Scene(NamedTuple):
    """What is the same in every namespace."""

    machine: Machine
    seconds: float  # between the two readings of a gauge
    traffic: Report | None  # None if the kernel does not list its sockets
    waivers: File | None = None
    everywhere: Sequence[Seen] = ()


class Seen:
    """One namespace's readings. A reading that failed raises its error when it is asked for."""

    def __init__(self, namespace: Namespace, scene: Scene, before: Readings, after: Readings):
        self.namespace, self.scene, self.machine = namespace, scene, scene.machine
        self._before, self._after = before, after

    def before(self, reader: Callable[[], T]) -> T:
        return cast(T, _unless_failed(self._before[reader,]))

    def after(self, reader: Callable[..., T], *arguments: Hashable) -> T:
        """What no check has asked for in advance is read now, once."""
        if (key := (reader, *arguments)) not in self._after:
            self._after.update(read(self.namespace, [key]))
        return cast(T, _unless_failed(self._after[key]))

    def rise(self, counter: str) -> int:
        """Of one of nstat's counters."""
        return self.after(counters.with_ipv6)[counter] - self.before(counters.with_ipv6)[counter]

    def history(self, counter: str, what: str) -> list[History]:
        total = self.after(counters.with_ipv6)[counter]
        return [History(what, total)] if total and not self.rise(counter) else []

    def on_host(self, reader: Callable[..., T], *arguments: Hashable) -> T:
        """For what only the host's own namespace shows."""
        key, place = (reader, *arguments), self.machine.host_namespace or namespaces.OWN
        if place == self.namespace or key in self._after:
            return self.after(reader, *arguments)
        return cast(T, _unless_failed(read(place, [key])[key]))


class Check(NamedTuple):
    subject: str  # as "Looked at" and "Not checked" name it
    judge: Callable[[Seen], Iterable[Answer]]
    # Both are read before and after the watch. Under --wait, a count goes back to the last look.
    counts: Sequence[Reader] = ()
    gauges: Sequence[Reader] = ()
    in_each_namespace: bool = False
    standing: bool = False  # what it finds does not come and go, and so does not end a --wait


def read(namespace: Namespace, wanted: Iterable[tuple[Any, ...]]) -> Readings:
    readings: Readings = dict.fromkeys(wanted)
    try:
        with namespaces.entered(namespace):
            for reader, *arguments in readings:
                readings[(reader, *arguments)] = _attempt(reader, arguments)
    except OSError as error:
        return dict.fromkeys(readings, error)
    return readings


def _attempt(reader: Callable[..., object], arguments: Sequence[object]) -> object:
    try:
        return reader(*arguments)
    except (NostallError, OSError) as error:
        return error
    # A sandbox that imitates Linux may give a file with other fields.
    except (ValueError, LookupError, struct.error):
        return NostallError("this kernel's figures are not in the form that Linux gives")


def _unless_failed(reading: object) -> object:
    if isinstance(reading, Exception):
        raise reading
    return reading

# SPDX-License-Identifier: GPL-2.0-only
"""The result of `nostall flows`, and its JSON form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from nostall.advice import Advice
from nostall.flows.advice import advise
from nostall.flows.records import Connection
from nostall.flows.remedies import Machine
from nostall.flows.sampling import Watch
from nostall.flows.verdict import Assessment, assess
from nostall.text import printable

FORMAT_VERSION = 1


class Flow(NamedTuple):
    connection: Connection
    found: Assessment
    advice: Sequence[Advice]

    @property
    def is_finding(self) -> bool:
        """Whether a setting on this host holds it down."""
        cause = self.found.verdict.cause
        return cause.is_sysctl or cause.limit in ("socket-option", "memory-pressure")

    def as_json(self) -> dict[str, Any]:
        owner, namespace = self.connection.owner, self.connection.namespace.name
        return {
            "local": self.connection.local,
            "remote": self.connection.remote,
            "process": printable(owner.name) if owner else None,
            "pid": owner.pid if owner else None,
            "container": printable(owner.container) if owner and owner.container else None,
            "namespace": namespace and printable(namespace),
            "direction": self.found.direction,
            "rate_bps": round(self.found.rate * 8),
            "rtt_ns": self.found.rtt_us * 1000,
            "limit": self.found.verdict.cause.limit,
            "evidence": printable(self.found.verdict.evidence),
            "advice": [advice._asdict() for advice in self.advice],
        }


class Report(NamedTuple):
    seconds: float
    connections: int
    flows: Sequence[Flow]
    unchecked: Sequence[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "seconds": self.seconds,
            "connections": self.connections,
            "flows": [flow.as_json() for flow in self.flows],
            "unchecked": [printable(text) for text in self.unchecked],
        }


def report(watch: Watch, seconds: float, top: int, machine: Machine) -> Report:
    assessed = [(connection, assess(connection.observation)) for connection in watch.connections]
    assessed.sort(key=lambda pair: -pair[1].rate)
    flows = [Flow(each, found, advise(each, found, machine)) for each, found in assessed[:top]]
    return Report(seconds, watch.sockets, flows, watch.unseen)

# SPDX-License-Identifier: GPL-2.0-only
"""The result of `nostall flows`, and its JSON form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from nostall.advice import Advice
from nostall.flows.advice import advise, advise_service
from nostall.flows.records import Connection, Service
from nostall.flows.remedies import Machine
from nostall.flows.rules import short
from nostall.flows.rules.limits import Cause, Verdict
from nostall.flows.rules.verdict import Assessment, assess
from nostall.flows.watching.sampling import Watch
from nostall.text import printable

FORMAT_VERSION = 1


def _verdict_as_json(verdict: Verdict, advice: Sequence[Advice]) -> dict[str, Any]:
    return {
        "limit": verdict.cause.limit,
        "evidence": printable(verdict.evidence),
        "advice": [each._asdict() for each in advice],
    }


class Flow(NamedTuple):
    connection: Connection
    found: Assessment
    advice: Sequence[Advice]

    @property
    def cause(self) -> Cause:
        return self.found.verdict.cause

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
            **_verdict_as_json(self.found.verdict, self.advice),
        }


class ShortFlows(NamedTuple):
    service: Service
    verdict: Verdict
    advice: Sequence[Advice]

    def as_json(self) -> dict[str, Any]:
        namespace = self.service.namespace.name
        return {
            "endpoint": self.service.endpoint,
            "role": "server" if self.service.is_ours else "client",
            "namespace": namespace and printable(namespace),
            "connections": len(self.service.closings),
            "bytes": self.service.moved,
            **_verdict_as_json(self.verdict, self.advice),
        }


class Report(NamedTuple):
    seconds: float
    connections: int
    flows: Sequence[Flow]
    unchecked: Sequence[str]
    services: Sequence[ShortFlows] = ()
    data_moved: bool = False

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "seconds": self.seconds,
            "connections": self.connections,
            "flows": [flow.as_json() for flow in self.flows],
            "services": [service.as_json() for service in self.services],
            "unchecked": [printable(text) for text in self.unchecked],
        }


def report(watch: Watch, seconds: float, top: int, machine: Machine) -> Report:
    """The busiest, and after them any that are stuck."""
    assessed = [(connection, assess(connection.observation)) for connection in watch.connections]
    assessed.sort(key=lambda pair: -pair[1].moved)
    stuck = [pair for pair in assessed[top:] if pair[1].verdict.cause.is_a_stall]
    flows = [
        Flow(each, found, advise(each, found.verdict.cause, machine))
        for each, found in [*assessed[:top], *stuck]
    ]
    services = [
        ShortFlows(service, verdict, advise_service(service, verdict.cause, machine))
        for service in sorted(watch.services, key=lambda service: -service.moved)
        if (verdict := short.judge(service.closings))
    ]
    return Report(seconds, watch.sockets, flows, watch.unseen, services[:top], watch.data_moved)

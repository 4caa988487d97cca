# SPDX-License-Identifier: GPL-2.0-only
"""What `flows` says of the busiest connections, the stuck ones and the short ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Note, Seen
from nostall.errors import NostallError
from nostall.flows import display
from nostall.flows.report import Flow, Report
from nostall.flows.rules.limits import Cause
from nostall.proc.records import Namespace

# These have their limit's name for a code, and the rest are `slow-flows`.
_OWN_CODE = (Cause.BLACK_HOLE, Cause.NAGLE, Cause.IDLE_RESTART, Cause.PROGRAM_WINDOW, Cause.CPU)


def sufferers(seen: Seen, cause: Cause) -> list[Flow]:
    """For the check that has the remedy."""
    return [f for f in seen.scene.traffic.flows if f.cause is cause] if seen.scene.traffic else []


def describe(flows: Sequence[Flow]) -> str:
    first, *more = flows
    return (
        f"{display.who(first)} {display.what(first)} [{first.cause.limit}]. "
        f"{first.found.verdict.evidence}" + f" So do {len(more)} more." * bool(more)
    )


def _has_its_own_check(flow: Flow) -> bool:
    cpu = flow.connection.observation.cpu
    throttled = flow.cause is Cause.CPU and cpu and cpu.throttled_cgroup
    return bool(throttled) or flow.cause in (Cause.TCP_MEM, Cause.SHAPER, Cause.HOST_DROPS)


def judge(seen: Seen) -> Iterator[Answer]:
    if not (traffic := seen.scene.traffic):
        raise NostallError("the sockets could not be listed")
    alike: dict[tuple[Cause, Namespace], list[Flow]] = {}
    for flow in traffic.flows:
        if flow.cause.is_on_this_host and not _has_its_own_check(flow):
            alike.setdefault((flow.cause, flow.connection.namespace), []).append(flow)
    for (cause, namespace), flows in alike.items():
        code = cause.limit if cause in _OWN_CODE else "slow-flows"
        advice = _with_a_command(flows[0].advice, namespace, seen)
        yield Finding(code, describe(flows), advice, namespace.name)
    yield from _loss(traffic, seen)
    if traffic.flows and not (busiest := traffic.flows[0]).cause.is_on_this_host:
        limit = busiest.cause.limit
        yield Note(f"Busiest flow: {display.who(busiest)} {display.what(busiest)} [{limit}].")


def _with_a_command(advice: Sequence[Advice], namespace: Namespace, seen: Seen) -> Advice:
    """The advice up to the first that has one."""
    texts = []
    for text, command in advice:
        texts.append(text)
        if command:
            return Advice(" ".join(texts), command)
    return Advice(" ".join(texts), seen.machine.inside(f"{seen.machine.program} flows", namespace))


def _loss(traffic: Report, seen: Seen) -> Iterator[Finding]:
    """On the Internet some flow always loses packets. When most do, the fault may be near."""
    for short in traffic.services:
        if short.verdict.cause is Cause.LOSS:
            evidence = f"{display.which(short)}. {short.verdict.evidence}"
            namespace = short.service.namespace
            advice = _with_a_command(short.advice, namespace, seen)
            yield Finding("loss", evidence, advice, namespace.name)
            return
    lossy = sufferers(seen, Cause.LOSS)
    if lossy and 2 * len(lossy) >= sum(flow.cause is not Cause.UNKNOWN for flow in traffic.flows):
        namespace = lossy[0].connection.namespace
        advice = _with_a_command(lossy[0].advice, namespace, seen)
        yield Finding("loss", describe(lossy), advice, namespace.name)


CHECK = Check("TCP connections", judge)

# SPDX-License-Identifier: GPL-2.0-only
"""The network's part: the busiest flows, and each namespace's stack."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from nostall.advice import Advice
from nostall.doctor import tcp_state
from nostall.doctor.checks import tcp_host
from nostall.doctor.findings import Finding, Part
from nostall.flows import display, sampling
from nostall.flows.limits import Cause
from nostall.flows.remedies import Machine
from nostall.flows.report import Flow, report
from nostall.proc import namespaces, owners
from nostall.proc.records import Namespace, Owner

FLOWS = 10


def examine(seconds: float, machine: Machine) -> Part:
    places, unchecked = _places()
    before = {namespaces.OWN: tcp_state.counts(namespaces.OWN)}
    # sampling.watch() reports those that cannot be entered.
    for place in places[1:]:
        with contextlib.suppress(OSError):
            before[place] = tcp_state.counts(place)
    watch = sampling.watch(seconds, sampling.Selection(FLOWS), places)
    stacks = [tcp_state.read(namespaces.OWN, before.pop(namespaces.OWN))]
    for place, counts in before.items():
        with contextlib.suppress(OSError):
            stacks.append(tcp_state.read(place, counts))
    full = [listener.inode for each in stacks for listener in tcp_host.overflowing(each)]
    part = judge(watch, stacks, owners.of_sockets(full), machine)
    return part._replace(unchecked=[*unchecked, *part.unchecked])


def _places() -> tuple[list[Namespace], list[str]]:
    if os.geteuid():
        return [namespaces.OWN], ["containers, and who owns others' sockets, which need root"]
    if namespaces.identity(namespaces.HOST) not in (None, namespaces.identity(namespaces.OWN)):
        return [namespaces.OWN], ["other network namespaces, since this ran inside one"]
    return [namespaces.OWN, *namespaces.others()], []


def judge(
    watch: sampling.Watch,
    stacks: list[tcp_state.TcpState],
    listening: Mapping[int, Owner],
    machine: Machine,
) -> Part:
    findings = [Finding(*each) for each in tcp_host.of_memory(watch.memory, stacks, machine)]
    since_boot = Counter[str]()
    for each in stacks:
        found = tcp_host.of_stack(each, listening, machine)
        findings += (Finding(*trouble, each.namespace.name) for trouble in found)
        since_boot.update(tcp_host.history(each))
    flows = report(watch, 0, FLOWS, machine).flows
    # The memory finding says it already.
    findings += _of_flows([f for f in flows if f.found.verdict.cause is not Cause.TCP_MEM], machine)
    notes = []
    if flows and not flows[0].is_finding:
        limit = flows[0].found.verdict.cause.limit
        notes.append(f"Busiest flow: {display.who(flows[0])} {display.what(flows[0])} [{limit}].")
    patches = {"tcp": tcp_host.tcp_patch(stacks)}
    return Part(findings, notes, watch.unseen, patches, since_boot, flows)


def _of_flows(flows: Sequence[Flow], machine: Machine) -> Iterator[Finding]:
    alike: dict[tuple[Cause, Namespace], list[Flow]] = {}
    for flow in flows:
        alike.setdefault((flow.found.verdict.cause, flow.connection.namespace), []).append(flow)
    judged = sum(flow.found.verdict.cause is not Cause.UNKNOWN for flow in flows)
    for (cause, namespace), (first, *more) in alike.items():
        # On the Internet some flow always loses packets. When most do, the fault may be near.
        lossy = cause is Cause.LOSS and 2 * (1 + len(more)) >= judged
        if not first.is_finding and not lossy:
            continue
        evidence = (
            f"{display.who(first)} {display.what(first)} [{cause.limit}]. "
            f"{first.found.verdict.evidence}" + f" So do {len(more)} more." * bool(more)
        )
        listing = machine.inside(f"{machine.program} flows", namespace)
        advice = first.advice[0]
        advice = advice if advice.command else Advice(advice.text, listing)
        yield Finding("loss" if lossy else "slow-flows", evidence, advice, namespace.name)

# SPDX-License-Identifier: GPL-2.0-only
"""What is wrong with a TCP stack as a whole, today, and what only was at some time since boot."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nostall.advice import Advice
from nostall.doctor.tcp_state import CONNTRACK_DROPS, TcpState
from nostall.flows import remedies
from nostall.flows.diag import Listener
from nostall.flows.records import Memory
from nostall.flows.remedies import Machine
from nostall.proc.records import Owner
from nostall.sysctl.files import profiles
from nostall.units import show_bytes

NEARLY_FULL = 0.8
# A queue that holds less is collapsed too quickly for the patch to matter.
STALLING_BUFFER = 8 << 20
# Above this, freeing or draining a window can take milliseconds with no overflow.
_STALLING_WINDOW = 32 << 20
COLLAPSED = "TcpExtTCPRcvCollapsed"
SLICES = "TcpExtTCPCollapseSlice"
_OVERDRAFTS = "TcpExtTCPCollapseOverdraft"
_OVERFLOWS = "TcpExtListenOverflows"
_PRESSURES = "TcpExtTCPMemoryPressures"
_HISTORY = {
    _OVERFLOWS: "listen overflows",
    CONNTRACK_DROPS: "conntrack drops",
    _PRESSURES: "spells of TCP memory pressure",
    COLLAPSED: "collapsed packets",
}
# As in the profile many-connections.
_WIDE_RANGE = (9024, 65535)


class Problem(NamedTuple):
    code: str
    evidence: str
    advice: Advice


class PatchVerdict(NamedTuple):
    helps: str  # yes, maybe, no, in use or unknown
    reason: str


def overflowing(stack: TcpState) -> list[Listener]:
    """Those that stayed full, or that dropped while the namespace counted overflows."""
    before = {listener.socket: listener for listener in stack.before.listeners}
    found = []
    for now in stack.after.listeners:
        earlier = before.get(now.socket, now._replace(waiting=0, dropped=0))
        stayed_full = min(now.waiting, earlier.waiting) > now.backlog
        if stayed_full or (stack.rise(_OVERFLOWS) and now.dropped != earlier.dropped):
            found.append((now.dropped - earlier.dropped, now))
    return [listener for _, listener in sorted(found, reverse=True)]


def of_stack(stack: TcpState, owners: Mapping[int, Owner], machine: Machine) -> Iterator[Problem]:
    yield from _listeners(stack, owners, machine)
    yield from _ports(stack, machine)
    yield from _conntrack(stack, machine)
    yield from _collapses(stack, machine)


def history(stack: TcpState) -> dict[str, int]:
    """Counts that stood still while we watched."""
    return {
        meaning: stack.since_boot(name)
        for name, meaning in _HISTORY.items()
        if stack.since_boot(name) and not stack.rise(name)
    }


def of_memory(memory: Memory, stacks: list[TcpState], machine: Machine) -> Iterator[Problem]:
    holds = f"TCP holds {show_bytes(memory.used)}"
    if memory.pressure or any(stack.rise(_PRESSURES) for stack in stacks):
        evidence = f"{holds}, and is under memory pressure: the kernel squeezes every socket."
    elif memory.limits and memory.used >= memory.limits[0]:
        evidence = f"{holds}. From tcp_mem's {show_bytes(memory.limits[0])}, no send buffer grows."
    else:
        return
    yield Problem("memory-pressure", evidence, remedies.more_tcp_memory(memory, machine))


def _listeners(stack: TcpState, owners: Mapping[int, Owner], machine: Machine) -> Iterator[Problem]:
    overflows = stack.rise(_OVERFLOWS)
    counted = f" The kernel turned {overflows} attempts away." if overflows else ""
    for listener in overflowing(stack)[:1]:
        owner = owners.get(listener.inode)
        whose = f" ({owner.name}, pid {owner.pid})" if owner else ""
        evidence = (
            f"The accept queue of {listener.socket.local}{whose} overflows its backlog of "
            f"{listener.backlog}.{counted}"
        )
        if listener.backlog == stack.somaxconn:
            advice = Advice(
                "somaxconn caps the backlog. Raise it, and restart the program. That takes bursts, "
                "but does not make it accept any faster.",
                machine.setting(
                    "net.core.somaxconn", max(4 * stack.somaxconn, 4096), stack.namespace
                ),
            )
        else:
            advice = Advice(
                "No sysctl will help: the program must accept faster, or ask for a longer backlog. "
                "Recv-Q is what waits now.",
                machine.inside(
                    f"ss -ltnp 'sport = :{listener.socket.local_port}'", stack.namespace
                ),
            )
        yield Problem("listen-overflow", evidence, advice)
        return
    if overflows:
        advice = Advice(
            "Its listener has closed since.", machine.inside("ss -ltnp", stack.namespace)
        )
        yield Problem("listen-overflow", f"An accept queue overflowed.{counted}", advice)


def _ports(stack: TcpState, machine: Machine) -> Iterator[Problem]:
    available = stack.port_range[1] - stack.port_range[0] + 1
    if not stack.destination or stack.destination.ports < NEARLY_FULL * available:
        return
    remote, ports = stack.destination
    if available > 0.9 * (_WIDE_RANGE[1] - _WIDE_RANGE[0]):
        advice = Advice(
            "The range is wide already. Reuse connections, or spread them over more addresses.",
            machine.inside(shlex.join(["ss", "-tanp", "dst", remote]), stack.namespace),
        )
    else:
        text = "Widen the range. If a server here listens on a port from 9024 up, reserve it first."
        wide = " ".join(map(str, _WIDE_RANGE))
        advice = Advice(
            text, machine.setting("net.ipv4.ip_local_port_range", wide, stack.namespace)
        )
    evidence = f"Connections to {remote} hold {ports} of the {available} local ports."
    yield Problem("ports", evidence, advice)


def _conntrack(stack: TcpState, machine: Machine) -> Iterator[Problem]:
    count, most, drops = stack.conntrack_count, stack.conntrack_max, stack.rise(CONNTRACK_DROPS)
    if count is None or not most:
        return
    # Its drop counter also rises for races that have nothing to do with room.
    if count >= NEARLY_FULL * most:
        evidence = f"The conntrack table holds {count} of {most} entries" + (
            f", and dropped {drops} packets or entries."
            if drops
            else ". When it is full, new connections are dropped."
        )
        text, raising = machine.setting_on_host(
            "Allow more entries, and load the module early so that this holds at boot.",
            "net.netfilter.nf_conntrack_max",
            max(2 * most, 2 * count, 4096),  # `apply` refuses a tiny table
        )
        loading = machine.as_root("tee /etc/modules-load.d/nostall-conntrack.conf")
        advice = Advice(text, f"echo nf_conntrack | {loading} && {raising}")
        yield Problem("conntrack", evidence, advice)


def _collapses(stack: TcpState, machine: Machine) -> Iterator[Problem]:
    if not (collapsed := stack.rise(COLLAPSED)) or stack.collapse_limit:
        return
    evidence = (
        f"Receive queues overflowed, and {collapsed} packets were collapsed. A buffer may reach "
        f"{show_bytes(stack.largest_receive_buffer)}."
    )
    if stack.collapse_limit is None:
        command = machine.as_root(f"{machine.program} trace collapse")
        advice = Advice("See how long the stalls are, and whose.", command)
    else:
        key, limit = profiles.COLLAPSE_LIMIT_KEY, profiles.COLLAPSE_LIMIT_BYTES
        command = machine.setting(key, limit, stack.namespace)
        advice = Advice("This kernel has the patch: turn it on.", command)
    yield Problem("collapse", evidence, advice)


def tcp_patch(stacks: list[TcpState]) -> PatchVerdict:
    if not stacks:
        return PatchVerdict("unknown", "the TCP counters could not be read")
    unlimited = [stack for stack in stacks if not stack.collapse_limit]
    large = [stack for stack in unlimited if stack.largest_receive_buffer > STALLING_BUFFER]
    if any(stack.rise(COLLAPSED) for stack in large):
        return PatchVerdict("yes", "queues in large buffers are being collapsed now")
    if any(stack.since_boot(COLLAPSED) for stack in large):
        return PatchVerdict(
            "maybe", "large buffers, and collapses since boot: `trace collapse` at peak load tells"
        )
    if len(unlimited) < len(stacks):
        slices, overdrafts = (
            sum(stack.since_boot(name) for stack in stacks) for name in (SLICES, _OVERDRAFTS)
        )
        return PatchVerdict("in use", f"{slices} slices and {overdrafts} overdrafts since boot")
    if any(stack.largest_receive_buffer > _STALLING_WINDOW for stack in large):
        return PatchVerdict(
            "maybe",
            "large buffers can stall on a loss or a close: `trace collapse` at peak load tells",
        )
    if any(stack.since_boot(COLLAPSED) for stack in stacks):
        return PatchVerdict("no", "tcp_rmem keeps queues too small for a long collapse")
    return PatchVerdict("no", "no receive queue has collapsed since boot")

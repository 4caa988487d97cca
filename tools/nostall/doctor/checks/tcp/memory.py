# SPDX-License-Identifier: GPL-2.0-only
"""TCP's memory on the whole host, against tcp_mem."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.flows import remedies, tunables
from nostall.flows.records import Memory
from nostall.units import show_bytes

PRESSURES = "TcpExtTCPMemoryPressures"
_DROPS = (
    "TcpExtTCPRcvQDrop",
    "TcpExtTCPOFODrop",
    "TcpExtTCPZeroWindowDrop",
    "TcpExtTCPAbortOnMemory",
)


def memory() -> Memory:
    return tunables.memory(tunables.host_keys())


def judge(seen: Seen) -> Iterator[Answer]:
    for each in seen.scene.everywhere:
        yield from each.history(PRESSURES, "spells of TCP memory pressure")
    flows = seen.scene.traffic.flows if seen.scene.traffic else ()
    looks = [seen.before(memory), seen.after(memory)]
    looks += (flow.connection.observation.memory for flow in flows)
    worst = max(looks, key=lambda look: look.used)
    holds = f"TCP holds {show_bytes(worst.used)}"
    spells = any(each.rise(PRESSURES) for each in seen.scene.everywhere)
    if spells or any(look.pressure for look in looks):
        evidence = f"{holds}, and is under memory pressure: the kernel squeezes every socket."
    elif worst.limits and worst.used >= worst.limits[0]:
        evidence = f"{holds}. From tcp_mem's {show_bytes(worst.limits[0])}, no send buffer grows."
    else:
        return
    advice = remedies.more_tcp_memory(worst, seen.machine)
    yield Finding("memory-pressure", evidence, advice, explains=_DROPS)


CHECK = Check("TCP's memory", judge, gauges=[memory])

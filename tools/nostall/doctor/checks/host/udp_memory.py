# SPDX-License-Identifier: GPL-2.0-only
"""UDP's memory on the whole host. Past udp_mem's first field, a socket gets next to none."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.flows import remedies, tunables
from nostall.proc import files
from nostall.units import show_bytes

KEY = "net.ipv4.udp_mem"


def used() -> int:
    return tunables.protocol_memory("UDP")[0]


def judge(seen: Seen) -> Iterator[Answer]:
    if not (lost := sum(each.rise("UdpMemErrors") for each in seen.scene.everywhere)):
        return
    held, machine = max(seen.before(used), seen.after(used)), seen.machine
    evidence = f"UDP dropped {lost} datagrams for want of memory, and holds {show_bytes(held)}."
    limits = [pages * machine.page_size for pages in _pages(seen)]
    # A burst may have drained by now, but not from a limit that is ample.
    if limits and limits[0] <= max(2 * held, machine.ram // 64):
        evidence += f" From udp_mem's {show_bytes(limits[0])}, every UDP socket is refused more."
        advice = remedies.more_memory("UDP", max(held, limits[0]), limits, machine)
    else:
        text = "udp_mem or a cgroup's memory limit refused them. Find the sockets that hold most."
        advice = Advice(text, "ss -uanmp")
    yield Finding("udp-memory", evidence, advice, explains=["UdpInErrors"])


def _pages(seen: Seen) -> tuple[int, ...]:
    return seen.after(files.numbers, KEY) if seen.machine.host_namespace else ()


CHECK = Check("UDP's memory", judge, gauges=[used])

# SPDX-License-Identifier: GPL-2.0-only
"""Source ports that run out.

connect() tries every port of one parity before any of the other, so it is slow from half the range
on. bind() begins with the other parity, and a port that it takes is lost to every destination.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.doctor.checks.tcp.listeners import listeners
from nostall.flows import diag
from nostall.proc import files

RANGE, RESERVED = "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports"
SLOW_FROM = 0.48
# Lower ports are those that servers listen on.
LOWEST, HIGHEST = 32768, 65535


class Use(NamedTuple):
    low: int
    high: int
    remote: str | None = None  # the destination that holds most
    to_remote: int = 0
    bound: int = 0  # ports that bind() must have taken, to any destination
    in_all: int = 0
    in_time_wait: int = 0  # of those to the remote


def use() -> Use:
    low, high = files.numbers(RANGE)
    # These two count IPv6 too. Few sockets need no walk.
    counted = re.search(r"(?m)^TCP:.* tw (\d+) alloc (\d+)", (files.NET / "sockstat").read_text())
    if counted and int(counted[1]) + int(counted[2]) < SLOW_FROM * (high - low):
        return Use(low, high)
    reuse = files.number("net.ipv4.tcp_tw_reuse")
    destinations, here, taken = Counter[bytes](), Counter[bytes](), set()
    crowded = Counter[bytes]()  # with those that connect() may take back
    with contextlib.closing(diag.Diag()) as sockets:
        for states in (diag.HOLDING_A_PORT | diag.BOUND, diag.TIME_WAIT):
            here.clear()
            for port, rest in sockets.ports_in(states):
                if low <= port <= high:
                    here[rest] += 1
                    taken.add(port)
            crowded.update(here)
            for rest, count in here.items():
                other = diag.destination(rest)
                # 1 lets connect() take a port back from TIME-WAIT, and 2 only on the loopback.
                free = states == diag.TIME_WAIT and reuse and (reuse == 1 or other.is_on_loopback)
                here[rest] = count if other.remote_port and not free else 0
            destinations.update(here)
    bound = sum((port - low) % 2 for port in taken)
    # connect() gets to the other parity too, once a destination has all of its own.
    half = SLOW_FROM * (high - low + 1)
    if len(taken) - bound >= half and max(crowded.values()) >= half:
        bound = 0
    for rest, count in destinations.most_common(1):
        remote = str(diag.destination(rest).remote)
        return Use(low, high, remote, count, bound, len(taken), here[rest])
    return Use(low, high)


def judge(seen: Seen) -> Iterator[Answer]:
    now = seen.after(use)
    size = now.high - now.low + 1
    if now.to_remote >= SLOW_FROM * size > now.bound:
        evidence = (
            f"Connections to {now.remote} hold {now.to_remote} of the {size} local ports. From "
            "half of them on, each connect() searches the range."
        )
        otherwise = "Reuse connections, or spread them over more addresses."
    elif now.bound >= SLOW_FROM * size:
        evidence = (
            f"Sockets that call bind() first hold {now.in_all} of the {size} local ports, each "
            "lost to every destination. From half of them on, each bind() searches the range."
        )
        otherwise = "Have the program set IP_BIND_ADDRESS_NO_PORT before bind()."
    else:
        return
    yield Finding("ports", evidence, _remedy(now, otherwise, seen))


def _remedy(now: Use, otherwise: str, seen: Seen) -> Advice:
    if now.bound < SLOW_FROM * (now.high - now.low + 1) and 2 * now.in_time_wait > now.to_remote:
        text = "Most are in TIME-WAIT: let connect() take such a port back after a second."
        return seen.machine.setting(text, {"net.ipv4.tcp_tw_reuse": 1}, seen.namespace)
    if now.low <= LOWEST and now.high == HIGHEST:
        listing = seen.machine.inside("ss -tanp", seen.namespace)
        return Advice(f"The range is wide already. {otherwise}", listing)
    low = min(now.low, LOWEST)
    values: dict[str, object] = {RANGE: (low, HIGHEST)}
    served = {listener.socket.local_port for listener in seen.after(listeners)}
    if exposed := [p for p in sorted(served) if p >= low and not now.low <= p <= now.high]:
        reserved = filter(None, seen.after(files.sysctl, RESERVED).split(","))
        values = {RESERVED: _port_list([*reserved, *map(str, exposed)]), **values}
    text = f"{otherwise} Meanwhile, widen the range. It takes no port that is listened on now."
    return seen.machine.setting(text, values, seen.namespace)


def _port_list(entries: list[str]) -> str:
    """As the kernel shows it."""
    bounds = [[int(port) for port in entry.split("-")] for entry in entries]
    ports = sorted({port for each in bounds for port in range(each[0], each[-1] + 1)})
    runs = (
        [port for _, port in run]
        for _, run in itertools.groupby(enumerate(ports), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


CHECK = Check("source ports", judge, in_each_namespace=True)

# SPDX-License-Identifier: GPL-2.0-only
"""Reading what a socket does not tell: sysctls, and the memory of TCP and UDP."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from nostall.flows.records import Memory, Settings
from nostall.proc import namespaces
from nostall.proc.files import NET, number, numbers, page_size
from nostall.proc.records import Namespace
from nostall.sysctl.files.profiles import COLLAPSE_LIMIT_KEY


class HostKeys(NamedTuple):
    """Those that hold for every namespace, and that only the host's own can write."""

    namespace: Namespace | None = None  # None if it is out of reach
    tcp_mem: Sequence[int] | None = None  # in bytes
    rmem_max: int | None = None
    wmem_max: int | None = None


def host_keys() -> HostKeys:
    for namespace in (namespaces.OWN, namespaces.HOST):
        with contextlib.suppress(OSError), namespaces.entered(namespace):
            tcp_mem = tuple(pages * page_size() for pages in numbers("net.ipv4.tcp_mem"))
            return HostKeys(namespace, tcp_mem, *_caps())
    return HostKeys(None, None, *_caps())


def _caps() -> tuple[int | None, int | None]:
    return number("net.core.rmem_max"), number("net.core.wmem_max")


def settings(host: HostKeys) -> Settings:
    return Settings(
        tcp_rmem=numbers("net.ipv4.tcp_rmem"),
        tcp_wmem=numbers("net.ipv4.tcp_wmem"),
        autotuning=bool(number("net.ipv4.tcp_moderate_rcvbuf")),
        window_scaling=bool(number("net.ipv4.tcp_window_scaling")),
        rmem_max=host.rmem_max,
        wmem_max=host.wmem_max,
        notsent_lowat=numbers("net.ipv4.tcp_notsent_lowat")[0],
        slow_start_after_idle=bool(number("net.ipv4.tcp_slow_start_after_idle")),
        mtu_probing=bool(number("net.ipv4.tcp_mtu_probing")),
        collapse_limit=number(COLLAPSE_LIMIT_KEY),
    )


def protocol_memory(protocol: str) -> tuple[int, bool]:
    """Its bytes, and whether it is under pressure. Every namespace shows the whole host's."""
    row = re.search(rf"(?m)^{protocol} +\d+ +\d+ +(-?\d+) +(\w+)", (NET / "protocols").read_text())
    return (int(row[1]) * page_size(), row[2] == "yes") if row else (0, False)


def memory(host: HostKeys, before: Memory | None = None) -> Memory:
    """TCP's now, or the worse of now and `before`."""
    used, pressure = protocol_memory("TCP")
    if before:
        used, pressure = max(used, before.used), pressure or before.pressure
    return Memory(used, host.tcp_mem, pressure)

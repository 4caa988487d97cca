# SPDX-License-Identifier: GPL-2.0-only
"""Reading what a socket does not tell: sysctls, TCP's memory, and the qdiscs' rate caps."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.flows.records import Memory, RateCap, Settings
from nostall.proc import namespaces
from nostall.proc.records import Namespace

NET = Path("/proc/thread-self/net")


class HostKeys(NamedTuple):
    """Those that hold for every namespace, and that only the host's own can write."""

    namespace: Namespace | None = None  # None if it is out of reach
    tcp_mem: Sequence[int] | None = None  # in bytes
    rmem_max: int | None = None
    wmem_max: int | None = None


def page_size() -> int:
    return os.sysconf("SC_PAGE_SIZE")


def numbers(key: str) -> tuple[int, ...]:
    return tuple(map(int, Path("/proc/sys", *key.split(".")).read_text().split()))


def number(key: str) -> int | None:
    try:
        return numbers(key)[0]
    except FileNotFoundError:
        return None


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
    )


def memory(host: HostKeys, before: Memory | None = None) -> Memory:
    """Now, or the worse of now and `before`. Every namespace shows the whole host's."""
    row = re.search(r"(?m)^TCP +\d+ +\d+ +(-?\d+) +(\w+)", (NET / "protocols").read_text())
    used, pressure = (int(row[1]) * page_size(), row[2] == "yes") if row else (0, False)
    if before:
        used, pressure = max(used, before.used), pressure or before.pressure
    return Memory(used, host.tcp_mem, pressure)


def rate_caps() -> tuple[RateCap, ...]:
    """Raises NostallError if `tc` is missing or fails."""
    try:
        qdiscs = json.loads(process.run("tc", "-json", "qdisc", "show"))
    except ValueError:
        raise NostallError("`tc -json qdisc show` printed no JSON") from None
    caps = (
        RateCap(qdisc["dev"], qdisc["options"]["maxrate"])
        for qdisc in qdiscs
        if qdisc["kind"] == "fq" and "maxrate" in qdisc.get("options", ())
    )
    return tuple(dict.fromkeys(caps))

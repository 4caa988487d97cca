# SPDX-License-Identifier: GPL-2.0-only
"""A namespace's network devices, qdiscs, routes and neighbour tables: see rtnetlink(7).

`ip` and `tc` show the same, but a container may lack them, and these are read many times a second.
"""

from __future__ import annotations

import ipaddress
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from nostall.proc import netlink
from nostall.text import decode

_GET_LINK, _GET_ROUTE, _GET_QDISC, _GET_NEIGHBOUR_TABLE = 18, 26, 38, 66
_LINK_NAME, _LINK_STATISTICS = 3, 23
_QDISC_KIND, _QDISC_OPTIONS, _QDISC_STATISTICS = 1, 2, 3
# Where the attributes begin among a qdisc's options, and which has its rate.
_RATES = {"fq": (0, 7), "netem": (24, 6)}
_ROUTE_TO, _ROUTE_FROM, _ROUTE_DEVICE = 1, 2, 4
_TABLE_NAME, _TABLE_SOFT_LIMIT, _TABLE_LIMIT, _TABLE_STATISTICS = 1, 3, 4, 7
_ROOT = _NO_RATE = 2**32 - 1

_LINK = struct.Struct("=4xi8x")
_QDISC = struct.Struct("=4xiII4x")
_ROUTE = struct.Struct("=BBB9x")
_WORD = struct.Struct("=I")
# Those that hold packets back on purpose.
SHAPERS = ("tbf", "htb", "hfsc", "cake", "netem")


class Link(NamedTuple):
    name: str
    received: int  # packets
    receive_errors: int
    send_errors: int
    receive_drops: int
    send_drops: int
    ring_drops: int  # by the card, for want of room


class Qdisc(NamedTuple):
    kind: str
    is_root: bool
    packets: int  # these two are 32-bit totals
    drops: int
    backlog: int  # in bytes
    sent: int  # bytes
    rate: int | None  # fq's for each flow, or netem's, in bytes per second


class QdiscId(NamedTuple):
    device: int
    handle: int
    parent: int


class NeighbourTable(NamedTuple):
    soft_limit: int  # gc_thresh2
    limit: int  # gc_thresh3
    refusals: int


def _dump(kind: int, header_size: int) -> Iterator[tuple[bytes, dict[int, bytes]]]:
    end = netlink.HEADER.size + header_size
    with netlink.connect(socket.NETLINK_ROUTE) as channel:
        for message in netlink.dump(channel, kind, bytes(header_size)):
            yield message[netlink.HEADER.size : end], netlink.attributes(message, end)


def _name(content: bytes) -> str:
    return decode(content.rstrip(b"\0"))


def _word(content: bytes) -> int:
    return int(_WORD.unpack(content)[0])


def links() -> dict[int, Link]:
    """By each device's index."""
    found = {}
    for header, fields in _dump(_GET_LINK, _LINK.size):
        received, *troubles, over, fifo, missed = struct.unpack_from(
            "=Q24x4Q24xQ16x2Q", fields[_LINK_STATISTICS]
        )
        # Drivers differ in which of the three they use, and some count a packet in two.
        counts = [received, *troubles, max(over, fifo, missed)]
        found[_LINK.unpack(header)[0]] = Link(_name(fields[_LINK_NAME]), *counts)
    return found


def qdiscs() -> dict[QdiscId, Qdisc]:
    found = {}
    for header, fields in _dump(_GET_QDISC, _QDISC.size):
        if (kind := _name(fields[_QDISC_KIND])) in ("noqueue", "ingress", "clsact"):
            continue
        sent, packets, drops, backlog = struct.unpack_from("=Q2I16xI", fields[_QDISC_STATISTICS])
        place, rate = QdiscId(*_QDISC.unpack(header)), _rate(kind, fields.get(_QDISC_OPTIONS, b""))
        found[place] = Qdisc(kind, place.parent == _ROOT, packets, drops, backlog, sent, rate)
    return found


def _rate(kind: str, options: bytes) -> int | None:
    if kind not in _RATES:
        return None
    start, attribute = _RATES[kind]
    rate = _word(netlink.attributes(options, start).get(attribute, bytes(4))[:4])
    return rate % _NO_RATE or None


def device_between(
    local: ipaddress.IPv4Address | ipaddress.IPv6Address,
    remote: ipaddress.IPv4Address | ipaddress.IPv6Address,
) -> int | None:
    """The index of the device through which such packets leave."""
    family = socket.AF_INET if remote.version == 4 else socket.AF_INET6
    query = (
        _ROUTE.pack(family, remote.max_prefixlen, local.max_prefixlen)
        + netlink.attribute(_ROUTE_TO, remote.packed)
        + netlink.attribute(_ROUTE_FROM, local.packed)
    )
    with netlink.connect(socket.NETLINK_ROUTE) as channel:
        route = netlink.ask(channel, _GET_ROUTE, query)
    fields = netlink.attributes(route, netlink.HEADER.size + _ROUTE.size) if route else {}
    return _word(fields[_ROUTE_DEVICE]) if _ROUTE_DEVICE in fields else None


def neighbour_tables() -> dict[str, NeighbourTable]:
    """The whole host has one for ARP and one for IPv6, whichever namespace asks."""
    return {
        _name(fields[_TABLE_NAME]): NeighbourTable(
            _word(fields[_TABLE_SOFT_LIMIT]),
            _word(fields[_TABLE_LIMIT]),
            struct.unpack_from("=80xQ", fields[_TABLE_STATISTICS])[0],
        )
        for _, fields in _dump(_GET_NEIGHBOUR_TABLE, 4)
        if _TABLE_STATISTICS in fields
    }

# SPDX-License-Identifier: GPL-2.0-only
"""TCP sockets from the kernel's sock_diag interface: see sock_diag(7).

`ss` reads the same, but rounds it, and cannot ask about one socket without walking all of them.
"""

from __future__ import annotations

import errno
import ipaddress
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.flows.records import Sample

# Sets of TCP states.
CARRYING_DATA = sum(1 << state for state in (1, 4, 5, 8, 9))
TIME_WAIT = 1 << 6
LISTENING = 1 << 10
HOLDING_A_PORT = CARRYING_DATA | TIME_WAIT | 1 << 2 | 1 << 11

_NETLINK_SOCK_DIAG = 4
_BY_FAMILY, _ERROR, _DONE = 20, 2, 3
_REQUEST, _DUMP = 0x1, 0x300
_INFO, _CONGESTION_INFO, _MEMORY, _BBR_INFO = 2, 3, 7, 16
_OPTION_WINDOW_SCALE = 4
_NO_RTT = 2**32 - 1
_LOOPBACK = (bytes(15) + b"\x01", bytes(10) + b"\xff\xff\x7f")

_HEADER = struct.Struct("=IH")
_QUERY = struct.Struct("=IHH8xBBBxI48s")
# After the netlink header: family, state, the socket's identity, its two queues and its inode.
_MESSAGE = struct.Struct("=16xBB2x48s4xII4xI")
_ATTRIBUTE = struct.Struct("=HH")
_MEMORY_FIELDS = struct.Struct("=II4xI4xI8xI")
# The parts of struct tcp_info that we use, as of Linux 5.4.
_TCP_INFO = struct.Struct("=5xBB9xI44xII8xI8xI4xI8xQQQ8xII4xI16xQ40xII")
_WORD = struct.Struct("=I")

# Bytes moved both ways since it began, bytes queued, family, identity and inode.
Traffic = tuple[int, int, int, bytes, int]


class Endpoint(NamedTuple):
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        host = f"[{self.address}]" if self.address.version == 6 else self.address
        return f"{host}:{self.port}"


class Socket(NamedTuple):
    family: int
    identity: bytes  # struct inet_diag_sockid

    @property
    def local_port(self) -> int:
        return int.from_bytes(self.identity[:2], "big")

    @property
    def remote_port(self) -> int:
        return int.from_bytes(self.identity[2:4], "big")

    @property
    def local(self) -> Endpoint:
        return Endpoint(self._address(4), self.local_port)

    @property
    def remote(self) -> Endpoint:
        return Endpoint(self._address(20), self.remote_port)

    @property
    def destination(self) -> bytes:
        """All but the local port: connections that share this compete for ports."""
        return self.identity[2:36]

    @property
    def is_on_loopback(self) -> bool:
        """As `remote.address.is_loopback`, which is too slow for every socket of a host."""
        address = self.identity[20:36]
        return address[0] == 127 if self.family == socket.AF_INET else address.startswith(_LOOPBACK)

    def _address(self, start: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        if self.family == socket.AF_INET:
            return ipaddress.IPv4Address(self.identity[start : start + 4])
        address = ipaddress.IPv6Address(self.identity[start : start + 16])
        return address.ipv4_mapped or address


class Listener(NamedTuple):
    socket: Socket
    inode: int
    waiting: int
    backlog: int
    dropped: int


class Diag:
    """The TCP sockets of the network namespace in which this was made."""

    def __init__(self) -> None:
        try:
            self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
        except OSError as error:
            raise _unavailable(error.errno or 0) from None

    def close(self) -> None:
        self._netlink.close()

    def traffic(self) -> Iterator[Traffic]:
        """This runs for every socket of the host, so it takes each apart in one step."""
        layouts: dict[int, struct.Struct] = {}
        for message in self._dump(CARRYING_DATA, _INFO):
            layout = layouts.get(len(message))
            if not layout or (row := layout.unpack_from(message))[5] != _INFO:
                if not (layout := _traffic_layout(message)):
                    continue  # closed, and waiting for the other end's FIN with no tcp_info
                layouts[len(message)] = layout
                row = layout.unpack_from(message)
            family, identity, unread, unacked, inode, _, acked, received = row
            yield acked + received, unread + unacked, family, identity, inode

    def in_states(self, states: int) -> Iterator[Socket]:
        for message in self._dump(states):
            family, _, identity, *_ = _MESSAGE.unpack_from(message)
            yield Socket(family, identity)

    def listeners(self) -> Iterator[Listener]:
        for message in self._dump(LISTENING, _MEMORY):
            family, _, identity, waiting, backlog, inode = _MESSAGE.unpack_from(message)
            dropped = _MEMORY_FIELDS.unpack_from(_attributes(message)[_MEMORY])[-1]
            yield Listener(Socket(family, identity), inode, waiting, backlog, dropped)

    def sample(self, wanted: Socket) -> Sample | None:
        """None once the connection has ended."""
        self._ask(wanted, _REQUEST, CARRYING_DATA, (_INFO, _CONGESTION_INFO, _MEMORY))
        message = self._netlink.recv(1 << 13)
        if _HEADER.unpack_from(message)[1] != _BY_FAMILY:
            return None
        return parse_sample(message, time.monotonic_ns() // 1000)

    def _ask(self, about: Socket, flags: int, states: int, attributes: tuple[int, ...]) -> None:
        extensions = sum(1 << (attribute - 1) for attribute in attributes)
        query = (about.family, socket.IPPROTO_TCP, extensions, states, about.identity)
        self._netlink.send(_QUERY.pack(_QUERY.size, _BY_FAMILY, flags, *query))

    def _dump(self, states: int, *attributes: int) -> Iterator[bytes]:
        for family in (socket.AF_INET, socket.AF_INET6):
            self._ask(Socket(family, b""), _REQUEST | _DUMP, states, attributes)
            yield from self._replies()

    def _replies(self) -> Iterator[bytes]:
        while True:
            batch, offset = self._netlink.recv(1 << 16), 0
            while offset < len(batch):
                length, kind = _HEADER.unpack_from(batch, offset)
                if kind in (_DONE, _ERROR):
                    if code := struct.unpack_from("=16xi", batch, offset)[0]:
                        raise _unavailable(-code)
                    return
                yield batch[offset : offset + length]
                offset += length


def _unavailable(code: int) -> NostallError:
    remedy = (
        "Run this outside the sandbox that forbids netlink"
        if code in (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT)
        else "It needs CONFIG_INET_DIAG: try `modprobe tcp_diag`"
    )
    return NostallError(f"the kernel does not list its sockets: {os.strerror(code)}. {remedy}")


def _attributes(message: bytes) -> dict[int, bytes]:
    found, offset = {}, _MESSAGE.size
    while offset < len(message):
        length, kind = _ATTRIBUTE.unpack_from(message, offset)
        found[kind] = message[offset + _ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3
    return found


def _traffic_layout(message: bytes) -> struct.Struct | None:
    """As _MESSAGE without the state, then tcp_info's attribute type and its two byte totals."""
    offset = _MESSAGE.size
    while offset < len(message):
        length, kind = _ATTRIBUTE.unpack_from(message, offset)
        if kind == _INFO:
            if length < _ATTRIBUTE.size + _TCP_INFO.size:
                raise NostallError("this kernel tells too little of a socket: it takes Linux 5.10")
            return struct.Struct(f"=16xB3x48s4xII4xI{offset - _MESSAGE.size + 2}xH120xQQ")
        offset += (length + 3) & ~3
    return None


def parse_sample(message: bytes, at_us: int) -> Sample | None:
    _, state, _, unread, unacked, _ = _MESSAGE.unpack_from(message)
    attributes = _attributes(message)
    if not CARRYING_DATA & 1 << state or _INFO not in attributes:
        return None
    info = attributes[_INFO]
    bbr_low, bbr_high = struct.unpack_from("=II", attributes.get(_BBR_INFO, bytes(8)))
    (
        options,
        scales,
        segment_size,
        window_threshold,
        rtt,
        congestion_window,
        receiver_rtt,
        resent,
        pacing_cap,
        acked,
        received,
        unsent,
        min_rtt,
        sent,
        peer_window_us,
        out_of_order,
        peer_window,
    ) = _TCP_INFO.unpack_from(info)
    receive_memory, receive_buffer, send_buffer, send_memory, dropped = _MEMORY_FIELDS.unpack_from(
        attributes[_MEMORY]
    )
    return Sample(
        at_us=at_us,
        acked=acked,
        received=received,
        segments_sent=sent,
        segments_resent=resent,
        out_of_order=out_of_order,
        dropped=dropped,
        peer_window_us=peer_window_us,
        rtt_us=rtt,
        min_rtt_us=0 if min_rtt == _NO_RTT else min_rtt,
        receiver_rtt_us=receiver_rtt,
        unacked=unacked,
        unsent=unsent,
        send_memory=send_memory,
        send_buffer=send_buffer,
        segment_size=segment_size,
        congestion_window=congestion_window,
        peer_window=peer_window,
        pacing_cap=0 if pacing_cap == 2**64 - 1 else pacing_cap,
        bbr_estimate=bbr_high << 32 | bbr_low,
        unread=unread,
        receive_memory=receive_memory,
        receive_buffer=receive_buffer,
        window_threshold=window_threshold,
        window=_WORD.unpack_from(info, _TCP_INFO.size)[0] if len(info) > _TCP_INFO.size else None,
        window_scale=_receive_scale(scales) if options & _OPTION_WINDOW_SCALE else None,
    )


def _receive_scale(scales: int) -> int:
    """The second of two bit fields, whose order follows the CPU's."""
    return scales >> 4 if sys.byteorder == "little" else scales & 15

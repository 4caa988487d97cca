# SPDX-License-Identifier: GPL-2.0-only
"""Sockets from the kernel's sock_diag interface: see sock_diag(7).

`ss` reads the same, but rounds it, and cannot ask about one socket without walking all of them.
"""

from __future__ import annotations

import errno
import ipaddress
import itertools
import os
import socket
import struct
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.flows import tcp_info
from nostall.flows.records import Closing, Sample
from nostall.proc import netlink

# Sets of TCP states.
CARRYING_DATA = sum(1 << state for state in (1, 4, 5, 8, 9))
CONNECTING = 1 << 2
TIME_WAIT = 1 << 6
LISTENING = 1 << 10
BOUND = 1 << 13  # and not connected. Listed from Linux 6.8.
HOLDING_A_PORT = CARRYING_DATA | CONNECTING | 1 << 11
_ANY = 2**32 - 1

_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_TCP_CLOSINGS = 0b101  # the groups SKNLGRP_INET_TCP_DESTROY and SKNLGRP_INET6_TCP_DESTROY
_INFO, _CONGESTION_INFO, _MEMORY, _BBR_INFO, _UPPER_LAYER = 2, 3, 7, 16, 19
_LOOPBACK = (bytes(15) + b"\x01", bytes(10) + b"\xff\xff\x7f")

_QUERY = struct.Struct("=BBBxI48s")
# After the netlink header: family, state, timeouts in a row, identity, two queues and the inode.
_MESSAGE = struct.Struct("=16xBBxB48s4xII4xI")
_MEMORY_FIELDS = struct.Struct("=4I4xI8xI")

# As _MESSAGE without the state; then bytes acknowledged and received since the connection began,
# and bytes unsent.
Traffic = tuple[int, int, bytes, int, int, int, int, int, int]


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
    def is_on_loopback(self) -> bool:
        """As `remote.address.is_loopback`, which is too slow for every socket of a host."""
        address = self.identity[20:36]
        return address[0] == 127 if self.family == socket.AF_INET else address.startswith(_LOOPBACK)

    def _address(self, start: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        if self.family == socket.AF_INET:
            return ipaddress.IPv4Address(self.identity[start : start + 4])
        address = ipaddress.IPv6Address(self.identity[start : start + 16])
        return address.ipv4_mapped or address


class Queue(NamedTuple):
    """A listener's connections, or the bytes of a UDP socket's datagrams."""

    socket: Socket
    inode: int
    waiting: int
    room: int
    dropped: int


class Diag:
    """The sockets of the network namespace in which this was made."""

    def __init__(self) -> None:
        self._channel = _connect()

    def close(self) -> None:
        self._channel.close()

    def traffic(self) -> Iterator[Traffic]:
        """This runs for every socket of the host, so it takes many apart in one step."""
        return itertools.chain.from_iterable(
            itertools.starmap(_traffic, self._runs(CARRYING_DATA, _INFO))
        )

    def in_states(self, states: int) -> Iterator[Socket]:
        return (Socket(message[16], message[20:68]) for message in self._dump(states))

    def ports_in(self, states: int) -> Iterator[tuple[int, bytes]]:
        """Each local port, and the rest of the identity but for its device and cookie."""
        return ((m[20] << 8 | m[21], m[16:17] + m[22:56]) for m in self._dump(states))

    def unanswered(self) -> Iterator[tuple[Socket, int]]:
        """Those that have had to repeat their SYN, each with its inode."""
        for message in self._dump(CONNECTING):
            family, _, timeouts, identity, _, _, inode = _MESSAGE.unpack_from(message)
            if timeouts:
                yield Socket(family, identity), inode

    def listeners(self) -> Iterator[Queue]:
        for message in self._dump(LISTENING, _MEMORY):
            family, _, _, identity, waiting, backlog, inode = _MESSAGE.unpack_from(message)
            yield Queue(Socket(family, identity), inode, waiting, backlog, _memory(message)[-1])

    def udp_sockets(self) -> Iterator[Queue]:
        for message in self._dump(_ANY, _MEMORY, socket.IPPROTO_UDP):
            family, _, _, identity, _, _, inode = _MESSAGE.unpack_from(message)
            waiting, room, *_, dropped = _memory(message)
            yield Queue(Socket(family, identity), inode, waiting, room, dropped)

    def sample(self, wanted: Socket) -> Sample | None:
        """None once the connection has ended."""
        extensions = _bit(_INFO) | _bit(_CONGESTION_INFO) | _bit(_MEMORY)
        query = _QUERY.pack(
            wanted.family, socket.IPPROTO_TCP, extensions, CARRYING_DATA, wanted.identity
        )
        message = netlink.ask(self._channel, _BY_FAMILY, query)
        return parse_sample(message, time.monotonic_ns() // 1000) if message else None

    def _dump(
        self, states: int, attribute: int = 0, protocol: int = socket.IPPROTO_TCP
    ) -> Iterator[bytes]:
        runs = self._runs(states, attribute, protocol)
        return itertools.chain.from_iterable(itertools.starmap(netlink.messages, runs))

    def _runs(
        self, states: int, attribute: int, protocol: int = socket.IPPROTO_TCP
    ) -> Iterator[tuple[int, bytes]]:
        for family in (socket.AF_INET, socket.AF_INET6):
            query = _QUERY.pack(family, protocol, _bit(attribute), states, b"")
            try:
                yield from netlink.runs(self._channel, _BY_FAMILY, query)
            except OSError as error:
                raise _unavailable(error, protocol) from None


class Closings:
    """TCP connections as they end. While this is open, each costs the kernel a work item."""

    def __init__(self) -> None:
        self._channel = _connect()
        self._channel.setblocking(False)
        try:
            self._channel.bind((0, _TCP_CLOSINGS))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._channel.close()

    def since_last_asked(self) -> Iterator[tuple[Socket, Closing]]:
        """As many as the socket's buffer held."""
        while True:
            try:
                message = self._channel.recv(1 << 13)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
            else:
                if info := netlink.attributes(message, _MESSAGE.size).get(_INFO):
                    yield Socket(message[16], message[20:68]), tcp_info.closing(info)


def destination(rest: bytes) -> Socket:
    """From what `Diag.ports_in` gives beside a port."""
    return Socket(rest[0], bytes(2) + rest[1:])


def _bit(attribute: int) -> int:
    return 1 << attribute >> 1


def _connect() -> socket.socket:
    try:
        return netlink.connect(_NETLINK_SOCK_DIAG)
    except OSError as error:
        raise _unavailable(error, socket.IPPROTO_TCP) from None


def _unavailable(error: OSError, protocol: int) -> NostallError:
    code, module = error.errno or 0, "tcp_diag" if protocol == socket.IPPROTO_TCP else "udp_diag"
    remedy = (
        "Run this outside the sandbox that forbids netlink"
        if code in (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT)
        else f"It needs CONFIG_INET_DIAG: try `modprobe {module}`"
    )
    return NostallError(f"the kernel does not list its sockets: {os.strerror(code)}. {remedy}")


def _memory(message: bytes) -> tuple[int, ...]:
    return _MEMORY_FIELDS.unpack_from(netlink.attributes(message, _MESSAGE.size)[_MEMORY])


def _traffic(length: int, run: bytes) -> Iterable[Traffic]:
    info = dict(netlink.places(run[:length], _MESSAGE.size)).get(_INFO)
    header = range(info.start - 4, info.start) if info else None
    if len(run) > length and not (header and netlink.repeats(run, length, header)):
        return [row for each in netlink.messages(length, run) for row in _traffic(length, each)]
    if not info:
        return ()  # closed, and waiting for the other end's FIN with no tcp_info
    if info.stop - info.start < tcp_info.LEAST_SIZE:
        raise NostallError("this kernel tells too little of a socket: it takes Linux 5.10")
    totals = f"{info.start - _MESSAGE.size + 120}xQQ8xI{length - info.start - 148}x"
    return struct.iter_unpack(f"=16xB2xB48s4xII4xI{totals}", run)


def parse_sample(message: bytes, at_us: int) -> Sample | None:
    _, state, timeouts, _, unread, unacked, _ = _MESSAGE.unpack_from(message)
    attributes = netlink.attributes(message, _MESSAGE.size)
    if not CARRYING_DATA & 1 << state or _INFO not in attributes:
        return None
    bbr_low, bbr_high = struct.unpack_from("=II", attributes.get(_BBR_INFO, bytes(8)))
    memory = _MEMORY_FIELDS.unpack_from(attributes[_MEMORY])
    receive_memory, receive_buffer, in_this_host, send_buffer, send_memory, dropped = memory
    return Sample(
        at_us=at_us,
        dropped=dropped,
        unacked=unacked,
        send_memory=send_memory,
        send_buffer=send_buffer,
        bbr_estimate=bbr_high << 32 | bbr_low,
        unread=unread,
        receive_memory=receive_memory,
        receive_buffer=receive_buffer,
        timeouts=timeouts,
        in_this_host=in_this_host,
        is_subflow=b"mptcp" in attributes.get(_UPPER_LAYER, b""),
        **tcp_info.of_sample(attributes[_INFO]),
    )

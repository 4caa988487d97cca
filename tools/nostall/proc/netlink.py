# SPDX-License-Identifier: GPL-2.0-only
"""Asking the kernel over netlink: see netlink(7)."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator

HEADER = struct.Struct("=IH10x")  # a message's length and type
_LENGTH_AND_TYPE = 6
ERROR, DONE = 2, 3
_REQUEST, _DUMP = 0x1, 0x300
_ATTRIBUTE = struct.Struct("=HH")
_WITHOUT_FLAGS = 0x3FFF


def connect(protocol: int) -> socket.socket:
    """It belongs to the network namespace in which it is made."""
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)


def _send(channel: socket.socket, kind: int, flags: int, query: bytes) -> None:
    channel.send(struct.pack("=IHH8x", HEADER.size + len(query), kind, flags) + query)


def ask(channel: socket.socket, kind: int, query: bytes) -> bytes | None:
    """The one reply, or None if the kernel has no such thing."""
    _send(channel, kind, _REQUEST, query)
    reply = channel.recv(1 << 13)
    return reply if HEADER.unpack_from(reply)[1] != ERROR else None


def runs(channel: socket.socket, kind: int, query: bytes) -> Iterator[tuple[int, bytes]]:
    """A dump, as runs of messages of one length, each with that length."""
    _send(channel, kind, _REQUEST | _DUMP, query)
    while True:
        batch, offset = channel.recv(1 << 16), 0
        while offset < len(batch):
            length, kind = HEADER.unpack_from(batch, offset)
            if kind <= DONE:
                if code := -struct.unpack_from("=i", batch, offset + HEADER.size)[0]:
                    raise OSError(code, os.strerror(code))
                return
            end = len(batch)
            if offset or not repeats(batch, length, range(_LENGTH_AND_TYPE)):
                end = offset + length
                header = batch[offset : offset + _LENGTH_AND_TYPE]
                while batch.startswith(header, end):
                    end += length
            yield length, batch[offset:end]
            offset = end


def repeats(run: bytes, length: int, offsets: range) -> bool:
    """Whether it is all messages of that length, with the same bytes at those offsets."""
    count, rest = divmod(len(run), length)
    return not rest and all(run[at::length].count(run[at]) == count for at in offsets)


def messages(length: int, run: bytes) -> list[bytes]:
    return [run[start : start + length] for start in range(0, len(run), length)]


def dump(channel: socket.socket, kind: int, query: bytes) -> Iterator[bytes]:
    for length, run in runs(channel, kind, query):
        yield from messages(length, run)


def places(message: bytes, offset: int) -> Iterator[tuple[int, slice]]:
    """The type of each attribute from `offset` on, and where its content is."""
    while offset < len(message):
        length, kind = _ATTRIBUTE.unpack_from(message, offset)
        yield kind & _WITHOUT_FLAGS, slice(offset + _ATTRIBUTE.size, offset + length)
        offset += (length + 3) & ~3


def attributes(message: bytes, offset: int = 0) -> dict[int, bytes]:
    return {kind: message[place] for kind, place in places(message, offset)}


def attribute(kind: int, content: bytes) -> bytes:
    """`content` fills whole words."""
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(content), kind) + content

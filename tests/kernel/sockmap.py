# SPDX-License-Identifier: GPL-2.0-only
"""A BPF sockmap whose verdict program passes everything on to the socket's own reader."""

import contextlib
import ctypes
import os
import struct

import pytest

from booted import KERNEL

SYS_BPF = 321
MAP_CREATE, MAP_UPDATE_ELEM, PROG_LOAD, PROG_ATTACH, MAP_DELETE_ELEM = 0, 2, 5, 8, 3
MAP_TYPE_SOCKMAP, PROG_TYPE_SK_SKB, SK_SKB_VERDICT = 15, 14, 38
SK_SKB_STREAM_VERDICT = 5
MOVE, CALL, EXIT, SKB_ADJUST_ROOM = 0xB7, 0x85, 0x95, 50


def assembled(*instructions):
    """Each is an operation, its register and its constant."""
    return b"".join(struct.pack("BBxxi", *each) for each in instructions)


RETURN_SK_PASS = assembled((MOVE, 0, 1), (EXIT, 0, 0))
GROW_AND_DROP = assembled(
    *((MOVE, 2, 100), (MOVE, 3, 0), (MOVE, 4, 0), (CALL, 0, SKB_ADJUST_ROOM)),
    *((MOVE, 0, 0), (EXIT, 0, 0)),
)
AVAILABLE = KERNEL >= (5, 13)

needed = pytest.mark.skipif(not AVAILABLE, reason="this kernel has no BPF_SK_SKB_VERDICT")


def bpf(command, layout, *fields):
    """Bytes among the fields are passed by address."""
    kept = [ctypes.create_string_buffer(f) if isinstance(f, bytes) else f for f in fields]
    attributes = struct.pack(
        layout, *(f if isinstance(f, int) else ctypes.addressof(f) for f in kept)
    )
    result = ctypes.CDLL(None, use_errno=True).syscall(
        SYS_BPF, command, attributes, len(attributes)
    )
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


@contextlib.contextmanager
def holding(sock, code=RETURN_SK_PASS):
    sockmap = bpf(MAP_CREATE, "IIII", MAP_TYPE_SOCKMAP, 4, 4, 1)
    program = bpf(PROG_LOAD, "IIQQ", PROG_TYPE_SK_SKB, len(code) // 8, code, b"GPL")
    bpf(
        PROG_ATTACH, "III", sockmap, program, SK_SKB_VERDICT if AVAILABLE else SK_SKB_STREAM_VERDICT
    )
    bpf(MAP_UPDATE_ELEM, "IQQ", sockmap, bytes(4), struct.pack("I", sock.fileno()))
    yield
    bpf(MAP_DELETE_ELEM, "IQ", sockmap, bytes(4))
    os.close(program)
    os.close(sockmap)

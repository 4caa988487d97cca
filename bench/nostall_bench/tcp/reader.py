# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.net.reader."""

from nostall_bench.net.reader import (
    BYTES_RECEIVED,
    CONNECT_SECONDS,
    SO_RCVBUFFORCE,
    Flows,
    Sample,
    connect,
    main,
    oscillate,
    read_until,
)

__all__ = [
    "BYTES_RECEIVED",
    "CONNECT_SECONDS",
    "SO_RCVBUFFORCE",
    "Flows",
    "Sample",
    "connect",
    "main",
    "oscillate",
    "read_until",
]

if __name__ == "__main__":
    main()

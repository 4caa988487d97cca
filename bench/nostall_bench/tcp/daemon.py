# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.net.daemon."""

from nostall_bench.net.daemon import (
    BLOCK,
    RESET_ON_CLOSE,
    SMALL_WRITE,
    SMALL_WRITES_PER_TICK,
    TICK_SECONDS,
    listen,
    main,
    serve,
)

__all__ = [
    "BLOCK",
    "RESET_ON_CLOSE",
    "SMALL_WRITE",
    "SMALL_WRITES_PER_TICK",
    "TICK_SECONDS",
    "listen",
    "main",
    "serve",
]

if __name__ == "__main__":
    main()

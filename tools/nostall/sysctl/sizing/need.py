# SPDX-License-Identifier: GPL-2.0-only
"""What is asked of `size`, and one line of its answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from nostall.sysctl.keys import Version, names, values


class Need(NamedTuple):
    rtt: float  # seconds
    rate: float  # bits per second, for one flow
    flows: int  # 0 if no path is given
    ram: int
    version: Version
    page_size: int = 4096
    overhead: int | None = None
    connections: int = 0  # mostly idle, beside the flows
    patched: bool = True
    accepts_stalls: bool = False
    own_buffers: bool = False
    # The live values by path, if the host is this one. They can be below the kernel's defaults.
    present: Mapping[str, str | None] = {}

    def now(self, key: str) -> list[int]:
        return values.numbers(self.present.get(names.to_path(key)))

    def assured(self, key: str, default: int) -> int:
        """What a limit is sure to be if no line sets it, both now and after a boot."""
        return min(default, now[-1]) if (now := self.now(key)) else default


class Value(NamedTuple):
    key: str
    text: str
    reason: str


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 1).bit_length()

# SPDX-License-Identifier: GPL-2.0-only
"""The buffers that a job needs, and the memory that it can take."""

from __future__ import annotations

import math
from typing import NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE, RMEM, TCP_MEM, WMEM
from nostall.sysctl.files import profiles
from nostall.sysctl.keys import Version, values
from nostall.sysctl.sizing.need import Need, power_of_two

MAX_WINDOW = 1 << 30  # with the largest window scale, 14
MAX_BUFFER = values.INT_MAX
# Buffer for each byte of window. Before 6.6 the window is a fixed share of the buffer, which has
# to allow for the worst packets. Later the kernel measures the share.
FIXED_OVERHEAD = 4
MEASURED_OVERHEAD = 2
# Autotuning keeps a buffer this far ahead of its flow, so that the flow can speed up.
_HEADROOM = 2
# The slowest flow can still fill the buffer that a socket starts with.
INITIAL_BUFFER = 256 << 10
# A socket, its file, inode and dentry, and a conntrack entry. tcp_mem counts none of them.
SOCKET_BYTES = 4 << 10


class Sizing(NamedTuple):
    need: Need
    in_flight: int
    window: int
    overhead: int
    receive_buffer: int
    send_buffer: int
    raises_buffers: bool
    parallel: int = 1  # how many flows it takes to reach the rate

    @property
    def flows(self) -> int:
        return self.need.flows * self.parallel

    @property
    def held(self) -> tuple[int, int]:
        """What one flow's receive and send buffers grow to, at its rate."""
        overhead = self.overhead if self.raises_buffers else self.need.overhead or MEASURED_OVERHEAD
        grown = max(_HEADROOM * overhead * self.window, INITIAL_BUFFER)
        return min(grown, self.receive_buffer), min(grown, self.send_buffer)

    @property
    def idle_bytes(self) -> int:
        """The kernel charges whole pages, so a small message each way takes two."""
        return 2 * self.need.page_size

    @property
    def worst_case(self) -> int:
        return self.flows * sum(self.held) + self.need.connections * self.idle_bytes

    @property
    def is_huge(self) -> bool:
        return self.receive_buffer > profiles.HUGE_BYTES

    @property
    def needs_patch(self) -> bool:
        return self.is_huge and self.need.patched

    @property
    def overdraft(self) -> int:
        """While slices catch up, a patched socket can hold half as much again as its buffer."""
        return self.flows * self.held[0] // 2 if self.needs_patch else 0

    @property
    def tcp_mem(self) -> tuple[int, int, int] | None:
        """In bytes and in the kernel's own proportions, unless the host's is enough."""
        need = self.need
        pressure, default = self.worst_case * 9 // 8, need.ram // DEFAULT_PRESSURE_SHARE
        now = need.now(TCP_MEM)
        # The kernel's own figure leaves out reserved memory, and so is a little below ours.
        lowered = bool(now) and min(now[1:]) * need.page_size < max(pressure, default // 2)
        if pressure <= default and not lowered:
            return None
        pressure = max(pressure, default)
        return pressure * 3 // 4, pressure, pressure * 3 // 2

    @property
    def most_memory(self) -> int:
        """TCP's hard limit, and the sockets themselves."""
        limit = (self.tcp_mem or (0, 0, self.need.ram * 3 // 2 // DEFAULT_PRESSURE_SHARE))[2]
        return limit + self.need.connections * SOCKET_BYTES

    @property
    def largest_window(self) -> int:
        return min(MAX_WINDOW, (MAX_BUFFER + 1) // self.overhead)

    @property
    def fits(self) -> bool:
        return self.window <= self.largest_window and self.most_memory <= self.need.ram // 2


def measures_overhead(version: Version) -> bool:
    return keys.reached(version, keys.table(version)["net/ipv4/tcp_adv_win_scale"].inert)


def work_out(need: Need) -> Sizing:
    """Whether or not it fits."""
    in_flight = math.ceil(round(need.rate * need.rtt / 8, 3))
    window, parallel = power_of_two(in_flight), 1
    usual = MEASURED_OVERHEAD if measures_overhead(need.version) else FIXED_OVERHEAD
    overhead = need.overhead or usual
    if not need.patched and not need.accepts_stalls and window * overhead > profiles.HUGE_BYTES:
        # Left alone, every kernel offers about half of its buffer. Offering less guards against
        # collapses, whose cost the cap bounds already.
        overhead = need.overhead or MEASURED_OVERHEAD
        window = min(window, profiles.HUGE_BYTES // overhead)
        parallel = -(-in_flight // window)
    defaults = {path: _default_maximum(path, need) for path in (RMEM, WMEM)}
    assured = min(need.assured(path, default) for path, default in defaults.items())
    raises = bool(need.flows) and window * (need.overhead or MEASURED_OVERHEAD) > assured
    receive, send = (
        min(max(window * overhead, INITIAL_BUFFER, default), MAX_BUFFER) if raises else default
        for default in defaults.values()
    )
    return Sizing(need, in_flight, window, overhead, receive, send, raises, parallel)


def _default_maximum(path: str, need: Need) -> int:
    key = keys.table(need.version)[path]
    return min(values.numbers(key.default)[-1], need.ram // key.ram_share)

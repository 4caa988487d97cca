# SPDX-License-Identifier: GPL-2.0-only
"""From a path and a host to buffer sizes."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from nostall.errors import CheckFailedError
from nostall.sysctl import keys, profiles, values
from nostall.sysctl.keys import Version
from nostall.sysctl.rules.memory import DEFAULT_PRESSURE_SHARE, RMEM, WMEM
from nostall.units import show_bytes

FORMAT_VERSION = 1
FILE_NAME = "65-nostall-buffers-sized.conf"
MAX_WINDOW = 1 << 30  # with the largest window scale, 14
MAX_BUFFER = values.INT_MAX
# Buffer for each byte of window. Before 6.6 the window is a fixed share of the buffer, which has
# to allow for the worst packets. Later the kernel measures the share: see docs/sysctl.md.
FIXED_OVERHEAD = 4
MEASURED_OVERHEAD = 2
_SCALE = "net/ipv4/tcp_adv_win_scale"
_NOTSENT_BYTES = 128 << 10


class Need(NamedTuple):
    rtt: float  # seconds
    rate: float  # bits per second, for one flow
    flows: int
    ram: int
    version: Version
    page_size: int = 4096
    overhead: int | None = None


class Value(NamedTuple):
    key: str
    text: str
    reason: str


class Sizing(NamedTuple):
    need: Need
    in_flight: int
    window: int
    overhead: int
    receive_buffer: int
    send_buffer: int
    raises_buffers: bool

    @property
    def worst_case(self) -> int:
        return self.need.flows * (self.receive_buffer + self.send_buffer)

    @property
    def needs_patch(self) -> bool:
        return self.receive_buffer > profiles.HUGE_BYTES

    @property
    def tcp_mem(self) -> tuple[int, int, int] | None:
        """In bytes and in the kernel's own proportions, if its default is too low."""
        pressure = self.worst_case * 9 // 8
        if pressure <= self.need.ram // DEFAULT_PRESSURE_SHARE:
            return None
        return pressure * 3 // 4, pressure, pressure * 3 // 2


def _measures_overhead(version: Version) -> bool:
    return keys.reached(version, keys.table(version)[_SCALE].inert)


def size(need: Need) -> Sizing:
    in_flight = math.ceil(round(need.rate * need.rtt / 8, 3))
    window = 1 << max(in_flight - 1, 1).bit_length()
    usual = MEASURED_OVERHEAD if _measures_overhead(need.version) else FIXED_OVERHEAD
    overhead = need.overhead or usual
    buffer = window * overhead
    if window > MAX_WINDOW or buffer - 1 > MAX_BUFFER:
        most = min(MAX_WINDOW, (MAX_BUFFER + 1) // overhead) * 8 / need.rtt
        raise CheckFailedError(
            f"one flow cannot keep {show_bytes(in_flight)} in flight: TCP's window ends at 1 GiB "
            f"and a buffer at 2 GiB. At this RTT, split the traffic into flows of at most "
            f"{math.floor(most / 1e6)} Mb/s, and give that as --rate"
        )
    receive, send = (_default_maximum(path, need) for path in (RMEM, WMEM))
    # Left alone, every kernel offers about half of its buffer.
    raises = window * (need.overhead or 2) > min(receive, send)
    if raises:
        receive, send = (min(max(buffer, default), MAX_BUFFER) for default in (receive, send))
    sizing = Sizing(need, in_flight, window, overhead, receive, send, raises)
    if sizing.tcp_mem and sizing.tcp_mem[2] > need.ram // 2:
        fit = need.flows * (need.ram // 2) // sizing.tcp_mem[2]
        fewer = f"--flows {fit} fits; otherwise give" if fit else "Give"
        raise CheckFailedError(
            f"this host cannot carry that: --flows {need.flows} with full buffers is "
            f"{show_bytes(sizing.worst_case)}, so TCP's limit would be "
            f"{show_bytes(sizing.tcp_mem[2])}, more than half of its {show_bytes(need.ram)}. "
            f"{fewer} a lower --rate, or use a host with {show_bytes(2 * sizing.tcp_mem[2])}"
        )
    return sizing


def _default_maximum(path: str, need: Need) -> int:
    key = keys.table(need.version)[path]
    return min(values.numbers(key.default)[-1], need.ram // key.ram_share)


def settings(sizing: Sizing) -> Iterator[Value]:
    need = sizing.need
    if sizing.raises_buffers:
        yield from _buffer_settings(sizing)
    if sizing.needs_patch:
        yield Value(
            profiles.COLLAPSE_LIMIT_KEY,
            str(profiles.COLLAPSE_LIMIT_BYTES),
            "A socket that overflows while holding more than this collapses a slice of its "
            "queue, not all of it. Only a patched kernel has this key.",
        )
    if sizing.tcp_mem:
        yield Value(
            "net.ipv4.tcp_mem",
            " ".join(str(limit // need.page_size) for limit in sizing.tcp_mem),
            "By default the kernel squeezes every socket once TCP holds "
            f"{show_bytes(need.ram / DEFAULT_PRESSURE_SHARE)}. Make that the worst case and an "
            f"eighth, {show_bytes(sizing.tcp_mem[1])}, with the hard limit at "
            f"{show_bytes(sizing.tcp_mem[2])}. In pages of {need.page_size} bytes.",
        )


def _buffer_settings(sizing: Sizing) -> Iterator[Value]:
    yield Value(
        "net.ipv4.tcp_rmem",
        f"8192 262144 {sizing.receive_buffer}",
        f"Minimum, initial and largest receive buffer. Packets may cost {sizing.overhead} times "
        f"their payload: {sizing.overhead} x {show_bytes(sizing.window)} = "
        f"{show_bytes(sizing.overhead * sizing.window)}, and never less than the kernel's default.",
    )
    yield Value(
        "net.ipv4.tcp_wmem",
        f"4096 16384 {sizing.send_buffer}",
        "A sender keeps all that is in flight until it is acknowledged, so it needs as much room.",
    )
    if not _measures_overhead(sizing.need.version):
        yield Value(
            "net.ipv4.tcp_adv_win_scale",
            str(1 - sizing.overhead.bit_length()),
            f"Offer 1/{sizing.overhead} of the buffer as window.",
        )
    yield Value(
        "net.ipv4.tcp_notsent_lowat",
        str(_NOTSENT_BYTES),
        "Let an application queue only 128 KiB beyond what is in flight.",
    )


def as_file(sizing: Sizing) -> str:
    need = sizing.need
    series = f"Linux {keys.show_version(need.version)}"
    path = f"{need.rate / 1e6:.10g} Mb/s x {need.rtt * 1e3:.10g} ms"
    lines = [
        f"# Needs the nostall TCP patch, on {series}."
        if sizing.needs_patch
        else f"# For {series}.",
        f"# Made by `nostall sysctl size`. Save it as {FILE_NAME}.",
        "#",
        f"# In flight:   {path} / 8 = {sizing.in_flight:,} bytes",
        f"# Window:      {show_bytes(sizing.window)}, the next power of two",
        f"# Worst case:  {need.flows} x ({show_bytes(sizing.receive_buffer)} to receive + "
        f"{show_bytes(sizing.send_buffer)} to send) = {show_bytes(sizing.worst_case)}, "
        f"{sizing.worst_case / need.ram:.1%} of {show_bytes(need.ram)}",
    ]
    if not sizing.raises_buffers:
        lines += ["#", "# The kernel's default buffers are large enough for this window."]
    for key, text, reason in settings(sizing):
        comment = textwrap.wrap(reason, 90, initial_indent="# ", subsequent_indent="# ")
        lines += ["", *comment, f"{key} = {text}"]
    return "\n".join(lines) + "\n"


def as_json(sizing: Sizing) -> dict[str, Any]:
    need = sizing.need
    return {
        "format_version": FORMAT_VERSION,
        "kernel": keys.show_version(need.version),
        "rtt_seconds": need.rtt,
        "rate_bits_per_second": need.rate,
        "flows": need.flows,
        "ram_bytes": need.ram,
        "in_flight_bytes": sizing.in_flight,
        "window_bytes": sizing.window,
        "overhead": sizing.overhead,
        "worst_case_bytes": sizing.worst_case,
        "needs_patch": sizing.needs_patch,
        "settings": {value.key: value.text for value in settings(sizing)},
        "file": as_file(sizing),
    }

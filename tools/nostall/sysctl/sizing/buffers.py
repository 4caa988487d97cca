# SPDX-License-Identifier: GPL-2.0-only
"""The lines for the flows that fill their buffers."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE
from nostall.sysctl.audit.waivers import Subject, Waiver
from nostall.sysctl.files import profiles
from nostall.sysctl.sizing.arithmetic import INITIAL_BUFFER, Sizing, measures_overhead
from nostall.sysctl.sizing.need import Value
from nostall.units import show_bytes

RMEM, WMEM, TCP_MEM = (f"net.ipv4.tcp_{name}" for name in ("rmem", "wmem", "mem"))
CAPS = ("net.core.rmem_max", "net.core.wmem_max")
# With either of these at 0, a larger buffer is of no use.
_SWITCHES = {
    "net.ipv4.tcp_window_scaling": "Without this, no window is above 64 KiB.",
    "net.ipv4.tcp_moderate_rcvbuf": "Without this, a receive buffer keeps its initial size.",
}
KEYS = (RMEM, WMEM, TCP_MEM, *CAPS, *_SWITCHES)
_NOTSENT_BYTES = 128 << 10
_LARGEST_DEFAULT_CAP = 4 << 20  # from Linux 6.18


def settings(sizing: Sizing) -> Iterator[Value]:
    need = sizing.need
    if sizing.raises_buffers:
        yield from _autotuned(sizing)
    for key, reason in _SWITCHES.items():
        if need.flows and need.now(key) == [0]:
            yield Value(key, "1", f"{reason} It is the default, and this host has turned it off.")
    if need.own_buffers:
        for key, option, cap in zip(CAPS, ("SO_RCVBUF", "SO_SNDBUF"), caps(sizing)):
            reason = f"The most that a program may ask for with {option}. The kernel doubles it."
            yield Value(key, str(cap), reason)
    if sizing.needs_patch:
        yield Value(
            profiles.COLLAPSE_LIMIT_KEY,
            str(profiles.COLLAPSE_LIMIT_BYTES),
            "A socket that holds more than this collapses a slice at a time, and leaves large "
            "frees to a worker. Only a patched kernel has this key.",
        )
    if sizing.tcp_mem:
        yield Value(
            TCP_MEM,
            " ".join(str(limit // need.page_size) for limit in sizing.tcp_mem),
            "By default the kernel squeezes every socket once TCP holds "
            f"{show_bytes(need.ram / DEFAULT_PRESSURE_SHARE)}. Make that at least the worst case "
            f"and an eighth: {show_bytes(sizing.tcp_mem[1])}, with the hard limit at "
            f"{show_bytes(sizing.tcp_mem[2])}. In pages of {need.page_size} bytes.",
        )


def caps(sizing: Sizing) -> tuple[int, int]:
    """rmem_max and wmem_max, for a program to get by asking what autotuning would give it."""
    least = min(_LARGEST_DEFAULT_CAP, sizing.need.ram // DEFAULT_PRESSURE_SHARE)
    return max(sizing.receive_buffer // 2, least), max(sizing.send_buffer // 2, least)


def stall_waiver(sizing: Sizing) -> Waiver | None:
    if sizing.need.patched or not sizing.is_huge:
        return None
    return Waiver(
        Subject("huge-without-limit", RMEM, _receive_limits(sizing)),
        f"Accepted with --accept-stalls: on this unpatched kernel, a socket that overflows its "
        f"{show_bytes(sizing.receive_buffer)} collapses its whole queue at once, and holds a CPU "
        "for a time that grows with the queue, up to hundreds of milliseconds for 512 MiB.",
    )


def _receive_limits(sizing: Sizing) -> str:
    return f"8192 {INITIAL_BUFFER} {sizing.receive_buffer}"


def _autotuned(sizing: Sizing) -> Iterator[Value]:
    yield Value(
        RMEM,
        _receive_limits(sizing),
        f"Minimum, initial and largest receive buffer. Packets may cost {sizing.overhead} times "
        f"their payload: {sizing.overhead} x {show_bytes(sizing.window)} = "
        f"{show_bytes(sizing.overhead * sizing.window)}, and never less than the kernel's default.",
    )
    yield Value(
        WMEM,
        f"4096 16384 {sizing.send_buffer}",
        "A sender keeps all that is in flight until it is acknowledged, so it needs as much room.",
    )
    if not measures_overhead(sizing.need.version):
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

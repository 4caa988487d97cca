# SPDX-License-Identifier: GPL-2.0-only
"""Findings about buffer sizes."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.files import profiles
from nostall.sysctl.keys import values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction
from nostall.units import show_bytes

RMEM, WMEM, TCP_MEM = (f"net/ipv4/tcp_{name}" for name in ("rmem", "wmem", "mem"))
# Unless tcp_mem is set, TCP is under pressure from a sixteenth of the RAM.
DEFAULT_PRESSURE_SHARE = 16
LARGE_START = 2 << 20
_IN_BYTES = (RMEM, WMEM, *(f"net/core/{s}mem_{w}" for s in "rw" for w in ("max", "default")))
_IN_PAGES = (TCP_MEM, "net/ipv4/udp_mem")


def judge(prediction: Prediction) -> Iterator[Finding]:
    host = prediction.host
    for path in (*_IN_BYTES, *_IN_PAGES):
        fields = values.numbers(prediction.settled.values.get(path))
        if not fields or not (line := prediction.decider(path)):
            continue
        for code, message, mild in (
            _pages(path, fields, host.ram, host.page_size)
            if path in _IN_PAGES
            else (*_bytes(path, fields[-1], prediction), *_start(path, fields, prediction))
        ):
            # A package's TuneD profile is nothing that the operator can correct.
            foreign = line.file not in prediction.parsed and not prediction.is_local(line)
            yield about_key(code, line, path, message, mild=mild or foreign)


def _pages(
    path: str, fields: list[int], ram: int | None, page_size: int
) -> Iterator[tuple[str, str, bool]]:
    if ram and (size := max(fields) * page_size) > ram * 3 // 4:
        # The fields are seldom all in bytes, so no sum on them gives a safe value.
        message = (
            f"This key counts pages, not bytes: {max(fields)} is {show_bytes(size)}, and the host "
            f"has {show_bytes(ram)}, so {'TCP' if path == TCP_MEM else 'UDP'}'s buffers can leave "
            "programs none. Delete the line: the kernel's own limits follow the RAM."
        )
        yield "beyond-ram" if size > ram else "takes-the-ram", message, False


def _start(path: str, fields: list[int], prediction: Prediction) -> Iterator[tuple[str, str, bool]]:
    if path in (RMEM, WMEM) and fields[1] > LARGE_START:
        stalled = "reader" if path == RMEM else "peer"
        pressure = _pressure(prediction)
        many = f", and {-(-pressure // fields[1])} such put TCP under pressure" if pressure else ""
        message = (
            f"Every socket starts with {show_bytes(fields[1])}, needed or not. One whose {stalled} "
            f"stalls can fill that{many}. Lower the second field: buffers grow by themselves."
        )
        yield "large-initial-buffer", message, True


def _bytes(path: str, size: int, prediction: Prediction) -> Iterator[tuple[str, str, bool]]:
    ram = prediction.host.ram
    holds = f"One socket may hold {show_bytes(size)}"
    if ram and size > ram:
        yield "beyond-ram", f"{holds}, and the host has {show_bytes(ram)}. Lower it.", False
    elif path in (RMEM, WMEM) and (pressure := _pressure(prediction)) and size >= pressure:
        message = (
            f"{holds}, but from {show_bytes(pressure)} in all (net.ipv4.tcp_mem) the kernel "
            "squeezes every TCP socket. `nostall sysctl size` gives values that fit together."
        )
        yield "beyond-tcp-mem", message, False

    if path in (RMEM, WMEM):
        usual = values.numbers(simulation.default(path, prediction.host))
        if usual and size < usual[-1]:
            message = (
                f"The maximum, {show_bytes(size)}, is below this kernel's own "
                f"{show_bytes(usual[-1])}. Delete the line, unless it is meant to save memory."
            )
            yield "below-default", message, True
    if path == RMEM and size > profiles.HUGE_BYTES and (remedy := _unlimited(prediction)):
        message = f"{holds}, and nothing bounds the stall when such a queue is collapsed. {remedy}"
        yield "huge-without-limit", message, False


def _pressure(prediction: Prediction) -> int | None:
    host = prediction.host
    if pages := values.numbers(prediction.settled.values.get(TCP_MEM)):
        return pages[1] * host.page_size
    return host.ram and host.ram // DEFAULT_PRESSURE_SHARE


def _unlimited(prediction: Prediction) -> str | None:
    """The remedy, if the collapse limit is not in force."""
    smaller = f"keep to {show_bytes(profiles.HUGE_BYTES)}, as the profile `conservative` does"
    if prediction.host.patched is False:
        return f"This kernel lacks the nostall TCP patch: boot one that has it, or {smaller}."
    if prediction.limits_collapses():
        return None
    return (
        f"On a patched kernel set {profiles.COLLAPSE_LIMIT_KEY} to "
        f"{profiles.COLLAPSE_LIMIT_BYTES}, as the profile `collapse-limit` does; "
        f"otherwise {smaller}."
    )

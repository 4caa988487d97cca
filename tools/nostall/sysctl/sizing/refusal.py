# SPDX-License-Identifier: GPL-2.0-only
"""A job that does not fit, and the nearest ones that do. Each is tried before it is advised."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nostall.errors import CheckFailedError
from nostall.sysctl.sizing.arithmetic import Sizing, work_out
from nostall.sysctl.sizing.need import Need
from nostall.units import show_bytes

MAX_COUNT = 10**9  # of flows, or of connections
_MAX_RAM_MIB = 1 << 30


class Remedy(NamedTuple):
    text: str
    options: Mapping[str, str]  # to give instead of the present ones


class DoesNotFitError(CheckFailedError):
    def __init__(self, cause: str, remedies: Sequence[Remedy]) -> None:
        super().__init__(" ".join([cause, *(f"{remedy.text}." for remedy in remedies)]))
        self.cause, self.remedies = cause, remedies


def size(need: Need) -> Sizing:
    sizing = work_out(need)
    if sizing.fits:
        return sizing
    if sizing.window > sizing.largest_window:
        most = sizing.largest_window * 8 / need.rtt
        cause = (
            f"one flow cannot keep {show_bytes(sizing.in_flight)} in flight: TCP's window ends "
            f"at 1 GiB and a buffer at 2 GiB. At this RTT, a flow carries at most "
            f"{math.floor(most / 1e6)} Mb/s."
        )
        remedies = [*_split(need, most), *_lower_rate(need)]
    else:
        cause = (
            f"this host cannot carry that: its worst case is {show_bytes(sizing.worst_case)}, so "
            f"TCP would be allowed {show_bytes(sizing.most_memory)}, more than half of its "
            f"{show_bytes(need.ram)}."
        )
        remedies = [*_fewer(need), *_lower_rate(need), *_more_ram(need)]
    if not remedies:
        cause += " No change to a single option makes it fit: check each one's number and unit."
    raise DoesNotFitError(cause, remedies)


def _nearest(good: int, bad: int, varied: Callable[[int], Need]) -> int | None:
    """A number that fits and whose neighbour towards `bad` does not, if `good` fits."""
    if not work_out(varied(good)).fits:
        return None
    while abs(bad - good) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if work_out(varied(middle)).fits else (good, middle)
    return good


def _fewer(need: Need) -> Iterator[Remedy]:
    if need.flows and (flows := _nearest(1, need.flows, lambda n: need._replace(flows=n))):
        yield Remedy(f"--flows {flows} fits", {"--flows": str(flows)})
    if need.connections:
        if count := _nearest(1, need.connections, lambda n: need._replace(connections=n)):
            yield Remedy(f"--connections {count} fits", {"--connections": str(count)})
    else:
        idle = need._replace(connections=need.flows)
        if flows := _nearest(1, need.flows, lambda n: idle._replace(flows=n)):
            options = {"--flows": str(flows), "--connections": str(need.flows)}
            yield Remedy("If most of them are idle, count those as --connections", options)


def _lower_rate(need: Need) -> Iterator[Remedy]:
    too_high = math.ceil(need.rate / 1e6)
    if need.flows and (rate := _nearest(1, too_high, lambda n: need._replace(rate=n * 1e6))):
        yield Remedy(f"--rate {rate}Mb/s fits", {"--rate": f"{rate}Mb/s"})


def _more_ram(need: Need) -> Iterator[Remedy]:
    unit, shift = ("GiB", 30) if need.ram >= 1 << 30 else ("MiB", 20)
    most = _MAX_RAM_MIB << 20 >> shift
    other = need._replace(present={})
    if ram := _nearest(most, need.ram >> shift, lambda n: other._replace(ram=n << shift)):
        yield Remedy(f"A host with {ram} {unit} carries it", {"--ram": f"{ram}{unit}"})


def _split(need: Need, most: float) -> Iterator[Remedy]:
    rate = math.floor(most / 1e6)
    if not rate or (flows := need.flows * math.ceil(need.rate / 1e6 / rate)) > MAX_COUNT:
        return
    split = need._replace(rate=rate * 1e6, flows=flows)
    text, options = f"Split it into {flows} flows", {"--rate": f"{rate}Mb/s", "--flows": str(flows)}
    if work_out(split).fits:
        yield Remedy(text, options)
    else:
        for larger in _more_ram(split):
            yield Remedy(f"{text}, on a host with more memory", {**options, **larger.options})

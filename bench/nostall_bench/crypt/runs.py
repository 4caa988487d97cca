# SPDX-License-Identifier: GPL-2.0-only
"""The four kinds of run in a dm-crypt result."""

from typing import Literal, TypedDict

from nostall_bench.records import Latency
from nostall_bench.schema import Count, Positive

_Tail = TypedDict("_Tail", {"p99.9_ns": float})


class FioRun(_Tail):
    """One variant in one cell."""

    variant: str
    disk: Literal["ram", "hardirq", "device"]
    sector_bytes: Count
    pattern: str
    block_kib: Count
    depth: Count
    jobs: Count
    requests: Count
    bytes: Positive
    milliseconds: Positive
    mean_ns: Positive
    p50_ns: float
    p99_ns: float


class Timed(FioRun):
    kind: Literal["timed"]
    busy_cpus: float | None
    counters: dict[str, int]


class Traced(FioRun):
    kind: Literal["traced"]
    latency: Latency


class Profiled(FioRun):
    kind: Literal["profiled"]
    profile: dict[str, int]


class CipherSpeed(TypedDict):
    """One CPU's bytes a second, with no disk."""

    kind: Literal["cipher"]
    encrypt: Positive
    decrypt: Positive


Run = Timed | Traced | Profiled | CipherSpeed

# SPDX-License-Identifier: GPL-2.0-only
"""What a trial measures and saves."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict

Variant = Literal["without", "with"]
VARIANTS: tuple[Variant, Variant] = ("without", "with")


class Figure(NamedTuple):
    """What decides the trial."""

    name: str = "time"
    higher_is_better: bool = False

    @property
    def unit(self) -> str:
        return "s" if self.name == "time" else ""


class Run(TypedDict):
    pair: int
    variant: Variant
    figure: float
    seconds: float
    # By the names in EFFECTS.
    effects: dict[str, float]
    # How far the kernel's counters rose, of those that show whether the change was reached.
    counters: dict[str, int]


class Effect(NamedTuple):
    words: str
    unit: str
    scale: float = 1


EFFECTS = {
    "cpu_seconds": Effect("CPU time, whole host", "s"),
    "retransmissions": Effect("TCP retransmissions", ""),
    "drops": Effect("packets dropped here", ""),
    "tcp_memory_bytes": Effect("TCP's memory, at most", "MiB", 2**-20),
    "volume_latency_seconds": Effect("the volume's latency", "ms", 1e3),
}

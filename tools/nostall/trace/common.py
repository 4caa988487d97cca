# SPDX-License-Identifier: GPL-2.0-only
"""What the three trace tools share."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nostall import resources
from nostall.progress import say
from nostall.trace.bpftrace import Bucket, TracerError


@dataclass
class Trace:
    """What a tool saw. `probe` is None if it fell back to counters, and `notes` say why."""

    probe: str | None = None
    seconds: float = 0
    notes: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    kernel_counts: dict[str, int] = field(default_factory=dict)
    histograms: dict[str, list[Bucket]] = field(default_factory=dict)
    mean_ns: dict[str, float] = field(default_factory=dict)
    worst: list[dict[str, Any]] = field(default_factory=list)
    verdict: str = ""
    # Whether the verdict is that the host has the problem.
    found: bool = False


def script(name: str) -> str:
    return resources.text("nostall.trace", name)


def require_functions(*names: str, clones_of: Sequence[str] = ()) -> None:
    """Of those in `clones_of`, a copy that the compiler gave other arguments will do."""
    if os.geteuid() != 0:
        raise TracerError("probes need root")
    try:
        symbols = Path("/proc/kallsyms").read_text()
    except OSError:
        raise TracerError("this kernel has no /proc/kallsyms") from None
    for name in names:
        suffix = r"(\.\S+\.0)?" if name in clones_of else ""
        if not re.search(rf" [tT] {name}{suffix}\s", symbols):
            raise TracerError(f"{name}() is inlined or absent in this kernel")


def wait(seconds: float) -> float:
    """Return how long it was. Ctrl-C ends it early, and the result is still shown."""
    started = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt):
        say(f"Watching for {seconds:g} s. Ctrl-C ends it sooner.")
        time.sleep(seconds)
    return round(time.monotonic() - started, 2)


def percentile_ns(buckets: Sequence[Bucket], rank: float) -> int | None:
    """The lower edge of the bucket in which that rank falls."""
    left = sum(bucket["count"] for bucket in buckets) * rank / 100
    for bucket in buckets:
        if (left := left - bucket["count"]) <= 0:
            return bucket["min_ns"]
    return None

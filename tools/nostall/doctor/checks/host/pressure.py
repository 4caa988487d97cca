# SPDX-License-Identifier: GPL-2.0-only
"""A host that waits for CPU, memory or disk. Why it does is for other tools to tell."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.proc.pressure import waited_us

# The share of the time from which it counts, its name, and where to look.
_RESOURCES = {
    "memory": (0.1, "memory", "ps -eo rss,pid,comm --sort=-rss | head"),
    "io": (0.5, "a disk", "ps -eo state,pid,comm,wchan --sort=state | head"),
    "cpu": (0.5, "a CPU", "top -bn1 | head -n 15"),
}


def share(seen: Seen, resource: str) -> float:
    waited = seen.after(waited_us)[resource] - seen.before(waited_us)[resource]
    return min(waited / 1e6 / seen.scene.seconds, 1)


def judge(seen: Seen) -> Iterator[Answer]:
    pressed = [
        (f"{name} {share(seen, resource):.0%}", command)
        for resource, (least, name, command) in _RESOURCES.items()
        if share(seen, resource) >= least
    ]
    if pressed:
        evidence = f"Tasks waited for {' and for '.join(text for text, _ in pressed)} of the time."
        advice = Advice("Unless another finding explains it, see who takes it.", pressed[0][1])
        yield Finding("pressure", evidence, advice)


CHECK = Check("waits for CPU, memory and disk", judge, gauges=[waited_us])

# SPDX-License-Identifier: GPL-2.0-only
"""Writers that the kernel puts to sleep, because too much waits to be written."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.doctor.checks.disk import load
from nostall.proc import files
from nostall.units import show_bytes

DEFAULT_RATIO = 20


class Dirty(NamedTuple):
    """In pages."""

    waiting: int
    background_limit: int
    limit: int

    @property
    def holds_writers(self) -> bool:
        """They are paused from half way between the two limits, and kept near that point."""
        return self.waiting >= 0.8 * (self.background_limit + self.limit) / 2


def dirty() -> Dirty:
    pages = files.named_numbers(Path("/proc/vmstat").read_text())
    waiting = pages["nr_dirty"] + pages["nr_writeback"]
    return Dirty(waiting, pages["nr_dirty_background_threshold"], pages["nr_dirty_threshold"])


def judge(seen: Seen) -> Iterator[Answer]:
    if not (now := seen.after(dirty)).holds_writers:
        return
    writers = load.waiting(seen, "balance_dirty_pages")
    if not writers and not seen.before(dirty).holds_writers:
        return
    machine = seen.machine
    limit = now.limit * machine.page_size
    evidence = (
        f"{show_bytes(now.waiting * machine.page_size)} waits to be written, near the dirty limit "
        f"of {show_bytes(limit)}, so the kernel pauses {', '.join(writers[:3]) or 'every writer'}."
    )
    text = (
        "Raise the limit. That takes bursts, but more is lost in a crash, and a sync takes longer."
    )
    in_bytes = seen.after(files.number, "vm.dirty_bytes")
    ratio = seen.after(files.number, "vm.dirty_ratio") or 0
    raised = min(max(4 * limit, 256 << 20), machine.ram // 10)
    if in_bytes and raised >= 2 * in_bytes:
        advice = machine.setting_on_host(text, {"vm.dirty_bytes": raised}, try_it=True)
    elif not in_bytes and 2 * ratio <= DEFAULT_RATIO:
        advice = machine.setting_on_host(text, {"vm.dirty_ratio": DEFAULT_RATIO}, try_it=True)
    else:
        text = "The limit is ample: they write faster than the disk does. This shows what waits."
        advice = Advice(text, "grep -E '^(Dirty|Writeback):' /proc/meminfo")
    yield Finding("dirty-limit", evidence, advice)


CHECK = Check("dirty pages", judge, gauges=[dirty])

# SPDX-License-Identifier: GPL-2.0-only
"""Findings about memory that programs cannot have. test_sysctl_harm.py shows each."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.predict.prediction import Prediction
from nostall.units import show_bytes

HUGE_PAGES, MIN_FREE, SCALE = (
    f"vm/{name}" for name in ("nr_hugepages", "min_free_kbytes", "watermark_scale_factor")
)
# A database or a hypervisor can mean to give huge pages all but a tenth of the RAM, or but this.
ENOUGH_LEFT = 2 << 30


def judge(prediction: Prediction) -> Iterator[Finding]:
    if not (ram := prediction.host.ram):
        return
    pages, least, scale = (
        max([0, *prediction.numbers(path)]) if path in prediction.settled.values else 0
        for path in (HUGE_PAGES, MIN_FREE, SCALE)
    )
    huge, least = pages * prediction.host.huge_page_size, least << 10
    # The high watermark, up to which the kernel frees memory.
    gap = ram * scale // 10000
    free = least + 2 * max(least // 4, gap)
    of_ram = f"and the host has {show_bytes(ram)}"

    problems = {}
    if free > ram // 3:
        problems[MIN_FREE if least > 2 * gap else SCALE] = (
            f"The kernel then works to keep {show_bytes(free)} free, {of_ram}. It drops caches "
            "and swaps for that, and programs run out of memory early."
        )
        free = 0
    if huge and ram - huge - free < min(ram // 10, ENOUGH_LEFT):
        beside = f", beside {show_bytes(free)} that is kept free" if free > ram // 100 else ""
        problems[HUGE_PAGES] = (
            f"These pages are {show_bytes(huge)}{beside}, {of_ram}. The kernel takes as many as "
            "it can get, and only programs that ask for huge pages can use them, so others run "
            "out of memory."
        )
    for path, message in problems.items():
        if line := prediction.decider(path):
            mild = not prediction.is_local(line)
            yield about_key("takes-the-ram", line, path, f"{message} Lower it.", mild=mild)

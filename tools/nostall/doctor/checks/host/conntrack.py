# SPDX-License-Identifier: GPL-2.0-only
"""The table of tracked connections."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, History, Seen
from nostall.proc import files

NEARLY_FULL = 0.8
MOST = "net.netfilter.nf_conntrack_max"
_LOADED_EARLY = Path("/etc/modules-load.d/nostall-conntrack.conf")


def drops() -> int:
    """Packets dropped, and entries evicted, for want of room. The file has a row for each CPU."""
    table = files.text_of(files.NET / "stat/nf_conntrack")
    names, *rows = map(str.split, table.splitlines() or [""])
    return sum(int(row[names.index(name)], 16) for row in rows for name in ("drop", "early_drop"))


def judge(seen: Seen) -> Iterator[Answer]:
    dropped = seen.after(drops) - seen.before(drops)
    if seen.after(drops) and not dropped:
        yield History("conntrack drops", seen.after(drops))
    count = seen.after(files.number, "net.netfilter.nf_conntrack_count")
    # Its drop counter also rises for races that have nothing to do with room.
    if not count or not (most := seen.after(files.number, MOST)) or count < NEARLY_FULL * most:
        return
    evidence = f"The conntrack table holds {count} of {most} entries" + (
        f", and dropped {dropped} packets or entries."
        if dropped
        else ". When it is full, new connections are dropped."
    )
    text, raising = seen.machine.setting_on_host(
        "Allow more entries, and load the module early so that this holds at boot.",
        {MOST: max(2 * most, 2 * count, 4096)},  # `apply` refuses a tiny table
    )
    loading = seen.machine.writing("nf_conntrack", _LOADED_EARLY)
    yield Finding("conntrack", evidence, Advice(text, f"{loading} && {raising}"))


CHECK = Check("conntrack", judge, counts=[drops], in_each_namespace=True)

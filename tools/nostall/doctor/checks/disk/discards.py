# SPDX-License-Identifier: GPL-2.0-only
"""A volume that keeps discards from a disk which takes them, while writes to that disk are slow."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.crypt.advice import refresh_command
from nostall.crypt.volume import Volume
from nostall.doctor.check import Answer, Check, Finding, Note, Seen
from nostall.doctor.checks.disk import crypt, load
from nostall.proc import disks
from nostall.units import show_us


def judge(seen: Seen) -> Iterator[Answer]:
    for volume, _, below in crypt.busy_stacks(seen):
        # dm-integrity cannot pass them on.
        hopeless = volume.rotational or any(
            each.startswith("integrity:") for each in volume.options
        )
        if hopeless or "allow_discards" in volume.options:
            continue
        if not all(seen.after(disks.takes_discards, name) for name in below):
            continue
        blocks = f"{volume.name} blocks discards, so its disk never learns which blocks are free."
        if not (disk := load.of(seen, below)).writes or disk.latency_us < load.SLOW_US:
            yield Note(blocks)
            continue
        evidence = (
            f"{blocks} That can slow its writes, and a request takes {show_us(disk.latency_us)}."
        )
        yield Finding("discards", evidence, _remedy(volume, seen))


def _remedy(volume: Volume, seen: Seen) -> Advice:
    text = (
        "Allowing them shows anyone who has the disk which blocks are in use, and so the kind of "
        "file system. If that is acceptable, allow them, add `discard` to /etc/crypttab, and run "
        "fstrim."
    )
    if not (command := refresh_command(volume, "allow_discards")):
        return Advice(text, "lsblk --discard")
    return Advice(f"{text} {crypt.PASSPHRASE}", seen.machine.as_root(command))


CHECK = Check("dm-crypt", judge, gauges=[disks.totals])

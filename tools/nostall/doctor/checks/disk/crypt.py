# SPDX-License-Identifier: GPL-2.0-only
"""A busy dm-crypt volume whose queues or cipher, and not its disk, take the time."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nostall.advice import Advice
from nostall.crypt import advice as crypt_advice
from nostall.crypt import devices, drivers
from nostall.crypt.volume import Volume, describe
from nostall.doctor.check import Answer, Check, Finding, Note, Seen
from nostall.doctor.checks.disk import load
from nostall.proc import disks
from nostall.units import show_us

BUSY = 0.3  # requests in flight, on average
OWN_SHARE = 0.3  # of a request's time
PASSPHRASE = "It asks for the passphrase."
# The rest of `crypt status`'s advice takes a re-encryption, and gains little.
_FAULTS = {
    "driver": "It encrypts without the CPU's XTS driver.",
    "upstream-flags": "Each passes through dm-crypt's queues.",
    "force-inline": "Each passes through dm-crypt's queues.",
}


class Stack(NamedTuple):
    volume: Volume
    name: str  # in /sys/block
    below: Sequence[str]


def stacks() -> list[Stack]:
    return [
        Stack(describe(device), device.sysfs.name, disks.below(device.sysfs.name))
        for device in devices.crypt_devices()
    ]


def busy_stacks(seen: Seen) -> list[Stack]:
    """Describing a volume starts programs, which an idle one is not worth."""
    mapped = [name for name in seen.after(disks.totals) if name.startswith("dm-")]
    busy = {name for name in mapped if load.of(seen, [name]).in_flight >= BUSY}
    return [stack for stack in seen.after(stacks) if stack.name in busy] if busy else []


def judge(seen: Seen) -> Iterator[Answer]:
    for volume, name, below in busy_stacks(seen):
        above, disk = load.of(seen, [name]), load.of(seen, below)
        if not disk.per_second:
            yield Note(f"{volume.name} is busy, and its disk keeps no figures to compare it with.")
        elif not disk.is_saturated and disk.latency_us <= (1 - OWN_SHARE) * above.latency_us:
            evidence = (
                f"{volume.name} serves {above.per_second:.0f} requests a second. They take "
                f"{show_us(above.latency_us)}, of which the disk takes {show_us(disk.latency_us)}."
            )
            yield from _faults(volume, evidence, seen)


def _faults(volume: Volume, evidence: str, seen: Seen) -> Iterator[Finding]:
    has_aes, machine = seen.after(drivers.cpu_has_aes), seen.machine
    status = f"{machine.program} crypt status -- {shlex.quote(volume.name)}"
    for each in crypt_advice.advise(volume, has_aes):
        if each.code == "cipher" and has_aes is False:
            advice = Advice(f"{each.text} This compares them.", "cryptsetup benchmark")
            yield Finding(
                "cipher", f"{evidence} This CPU does not accelerate {volume.cipher}.", advice
            )
        skips_queues = each.code == "force-inline" and crypt_advice.has_upstream_flags(volume)
        if each.code not in _FAULTS or skips_queues:
            continue
        text, command = each.text, each.command or status
        if command.startswith("cryptsetup"):
            text += f" {PASSPHRASE}"
        if each.trial:
            text += f" The gain depends on the load: `{machine.as_root(each.trial)}` measures it."
        advice = Advice(text, machine.as_root(command))
        yield Finding("crypt", f"{evidence} {_FAULTS[each.code]}", advice)


CHECK = Check("dm-crypt", judge, gauges=[disks.totals])

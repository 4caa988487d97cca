# SPDX-License-Identifier: GPL-2.0-only
"""Whether the dm-crypt patch would help, and is loaded where it is wanted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nostall.advice import Advice
from nostall.crypt import devices
from nostall.crypt.volume import Volume
from nostall.doctor.check import Answer, Check, Finding, Note, PatchVerdict, Seen
from nostall.doctor.checks.disk.crypt import stacks
from nostall.installer import loaded


def module(has_patch: bool) -> loaded.Module:
    return loaded.examine(devices.crypt_devices(), has_patch=has_patch)


def judge(seen: Seen) -> Iterator[Answer]:
    volumes, machine = [stack.volume for stack in seen.after(stacks)], seen.machine
    yield patch_verdict(volumes)
    found = seen.after(module, any(volume.force_inline is not None for volume in volumes))
    if volumes:
        yield Note(f"dm-crypt is {loaded.WORDS[found.loaded]}.")
    for problem in found.problems:
        evidence, _, steps = problem.text.partition("\n")
        if steps or not problem.command:
            advice = Advice(
                "This has the details.", machine.as_root(f"{machine.program} crypt status")
            )
        else:
            advice = Advice("Once the cause is gone, install it.", machine.as_root(problem.command))
        yield Finding("crypt-module", evidence, advice)


def patch_verdict(volumes: Sequence[Volume]) -> PatchVerdict:
    usable = [volume for volume in volumes if not volume.rotational and not volume.refusal]
    if not volumes:
        answer = "no", "no volume is open"
    elif inline := [volume.name for volume in volumes if volume.force_inline]:
        answer = "in use", f"on {', '.join(inline)}"
    elif not usable:
        answer = "no", "every volume is better off with the queues"
    elif small := ", ".join(volume.name for volume in usable if volume.sector_bytes < 4096):
        answer = "maybe", f"for small requests on {small}; upstream's flags give most of the gain"
    else:
        answer = "no", "with 4096-byte sectors, upstream's flags do about as well"
    return PatchVerdict("dm-crypt", *answer)


CHECK = Check("dm-crypt", judge, standing=True)

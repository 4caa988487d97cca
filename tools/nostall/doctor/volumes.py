# SPDX-License-Identifier: GPL-2.0-only
"""The dm-crypt volumes' part."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from nostall.advice import Advice
from nostall.crypt import devices, drivers
from nostall.crypt.advice import advise, has_upstream_flags
from nostall.crypt.volume import Volume, describe
from nostall.doctor.checks.tcp_host import PatchVerdict
from nostall.doctor.findings import Finding, Part, combined
from nostall.flows.remedies import Machine
from nostall.installer import loaded

# The rest of `crypt status`'s advice takes a re-encryption, or gains little.
_FAULTS = {
    "driver": "{} encrypts without the CPU's XTS driver.",
    "upstream-flags": "{} passes each request through dm-crypt's queues.",
    "force-inline": "{} passes each request through dm-crypt's queues.",
}


def examine(machine: Machine) -> Part:
    found = devices.crypt_devices()
    volumes = [describe(device) for device in found]
    has_patch = any(volume.force_inline is not None for volume in volumes)
    module = loaded.examine(found, has_patch=has_patch)
    notes = [f"dm-crypt is {loaded.WORDS[module.loaded]}."] if volumes else []
    of_module = Part([_module_finding(problem, machine) for problem in module.problems], notes)
    return combined(
        [of_module, judge(volumes, drivers.cpu_has_aes() if volumes else None, machine)]
    )


def _module_finding(problem: loaded.Problem, machine: Machine) -> Finding:
    evidence, _, steps = problem.text.partition("\n")
    if steps or not problem.command:
        advice = Advice("This has the details.", machine.as_root(f"{machine.program} crypt status"))
    else:
        advice = Advice("Once the cause is gone, install it.", machine.as_root(problem.command))
    return Finding("crypt-module", evidence, advice)


def judge(volumes: Sequence[Volume], cpu_has_aes: bool | None, machine: Machine) -> Part:
    findings = []
    for volume in volumes:
        for each in advise(volume, cpu_has_aes):
            skips_queues = each.code == "force-inline" and has_upstream_flags(volume)
            if each.code in _FAULTS and not skips_queues:
                command = each.command or shlex.join(["nostall", "crypt", "status", volume.name])
                advice = Advice(each.text, machine.as_root(command))
                findings.append(Finding("crypt", _FAULTS[each.code].format(volume.name), advice))
    return Part(findings, patches={"dm-crypt": _patch(volumes)})


def _patch(volumes: Sequence[Volume]) -> PatchVerdict:
    if not volumes:
        return PatchVerdict("no", "no volume is open")
    if inline := [volume.name for volume in volumes if volume.force_inline]:
        return PatchVerdict("in use", f"on {', '.join(inline)}")
    usable = [volume for volume in volumes if not volume.rotational and not volume.refusal]
    if not usable:
        return PatchVerdict("no", "every volume is better off with the queues")
    if small := [volume.name for volume in usable if volume.sector_bytes < 4096]:
        reason = f"for small requests on {', '.join(small)}; upstream's flags give most of the gain"
        return PatchVerdict("maybe", reason)
    return PatchVerdict("no", "with 4096-byte sectors, upstream's flags do about as well")

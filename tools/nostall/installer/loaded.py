# SPDX-License-Identifier: GPL-2.0-only
"""Which dm-crypt is loaded, and why ours is not where it was wanted."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import advice
from nostall.crypt import persist
from nostall.crypt.devices import Device
from nostall.installer import packages, places, storing

MODULE = Path("/sys/module/dm_crypt")
KERNEL_ARGUMENTS = Path("/proc/cmdline")
WORDS = {
    "rebuilt": "a rebuilt module, from outside the kernel's package",
    "kernel": "the kernel's own",
    "none": "not loaded",
}


class Problem(NamedTuple):
    release: str
    text: str
    command: str | None


class Module(NamedTuple):
    loaded: str  # a key of WORDS
    wanted: bool
    # At most one for each installed kernel.
    problems: list[Problem]

    def as_json(self) -> dict[str, object]:
        return {**self._asdict(), "problems": [problem._asdict() for problem in self.problems]}


def _which(in_use: bool) -> str:
    """A built-in dm-crypt has no taint, and may have no folder."""
    if "O" in _text(MODULE / "taint"):
        return "rebuilt"
    return "kernel" if in_use or MODULE.is_dir() else "none"


def _install(release: str) -> str:
    return advice.nostall("kernel", "module", "--install", "--release", release)


def _text(file: Path) -> str:
    return file.read_text(errors="replace").strip() if file.exists() else ""


def _why_not(slot: places.Slot) -> str:
    after_a_boot = "Reboot, and if this stays, install it again."
    if failure := _text(slot.failure):
        return failure
    if not (built_for := _text(slot.built_for)):
        return "none was built for this kernel."
    if built_for != platform.version():
        return f"it is for another build of this kernel. {after_a_boot}"
    if refusal := _text(places.REFUSAL):
        return f"the kernel refused it ({refusal.rpartition(': ')[2]})."
    return f"the kernel's own was loaded first. {after_a_boot}"


def _absence(slot: places.Slot) -> Problem:
    text = "The dm-crypt with force_inline is wanted and not loaded"
    if places.OFF_AT_BOOT in _text(KERNEL_ARGUMENTS).split():
        return Problem(slot.release, f"{text}: boot without {places.OFF_AT_BOOT}.", None)
    return Problem(slot.release, f"{text}: {_why_not(slot)}", _install(slot.release))


def _is_loaded(slot: places.Slot) -> bool:
    note = MODULE / "notes/.note.gnu.build-id"
    return not note.exists() or (
        slot.module.exists() and note.read_bytes() in slot.module.read_bytes()
    )


def _outdated(loaded: str, running: places.Slot) -> list[Problem]:
    """What an upgrade of nostall has left with the old patches."""
    problems = []
    for slot in (each for each in places.slots() if each.outdated):
        text = f"The dm-crypt for Linux {slot.release} has the patches of another nostall."
        text += "" if slot.patches.exists() else f" {places.LEAK}."
        problems.append(Problem(slot.release, text, _install(slot.release)))
    if running.outdated or not (record := storing.record()):
        return problems
    if loaded == "rebuilt" and not _is_loaded(running):
        text = f"The loaded dm-crypt is not the installed one. {places.STILL_LOADED}"
        problems.append(Problem(running.release, text, None))
    elif record.patches != places.patches_digest():
        text = "Each new kernel would get the dm-crypt patches of another nostall."
        problems.append(
            Problem(running.release, text, advice.nostall("kernel", "module", "--install"))
        )
    return problems


def examine(volumes: Sequence[Device], *, has_patch: bool) -> Module:
    """`has_patch` if a volume's status shows it, as on a kernel that was built with the patch."""
    loaded, running = _which(bool(volumes)), places.Slot(platform.release())
    wanted = places.RECORD.exists() or any(persist.rule_path(each).exists() for each in volumes)
    problems = _outdated(loaded, running)
    has_patch = has_patch or packages.OUR_MARK in running.release
    told = any(problem.release == running.release for problem in problems)
    lacks = loaded == "kernel" or (loaded == "none" and not running.built_for.exists())
    if wanted and lacks and not has_patch and not told:
        problems.append(_absence(running))
    for slot in places.slots():
        told = any(problem.release == slot.release for problem in problems)
        if not told and (failure := _text(slot.failure)):
            text = f"Linux {slot.release} will run its own dm-crypt: {failure}"
            problems.append(Problem(slot.release, text, _install(slot.release)))
    return Module(loaded, wanted, problems)

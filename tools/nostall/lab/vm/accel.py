# SPDX-License-Identifier: GPL-2.0-only
"""Choosing between KVM and emulation.

On some virtual hosts /dev/kvm opens and yet guests hang, so only a boot can tell.
"""

import os
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import cache_dir, write_atomically

KVM_DEVICE = Path("/dev/kvm")


def _verdict_file() -> Path:
    return cache_dir() / "kvm-does-not-boot"


def accelerators(clock: str) -> list[str]:
    """The accelerators to try, in order."""
    chosen = os.environ.get("NOSTALL_ACCEL") or "auto"
    if chosen not in ("auto", "kvm", "tcg"):
        raise NostallError(f"NOSTALL_ACCEL is {chosen!r}: set it to auto, kvm or tcg")
    if clock == "instructions":
        return ["tcg"]
    if chosen != "auto":
        return [chosen]
    if _verdict_file().exists() or not os.access(KVM_DEVICE, os.R_OK | os.W_OK):
        return ["tcg"]
    return ["kvm", "tcg"]


def remember_kvm_failure() -> None:
    write_atomically(_verdict_file(), b"Delete this file to try KVM again.\n")

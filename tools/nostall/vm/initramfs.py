# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.vm import initramfs
from nostall.lab.vm.initramfs import LAB_MARKER, Job, inside_lab, write_initramfs

__all__ = ["LAB_MARKER", "Job", "inside_lab", "write_initramfs"]


def __getattr__(name: str) -> object:
    if name == "REPORT_PATTERNS":
        return initramfs.own_file(initramfs.REPORT_PATTERNS_NAME)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

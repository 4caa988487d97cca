# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.vm.initramfs import LAB_MARKER, REPORT_PATTERNS, Job, inside_lab, write_initramfs

__all__ = ["LAB_MARKER", "REPORT_PATTERNS", "Job", "inside_lab", "write_initramfs"]

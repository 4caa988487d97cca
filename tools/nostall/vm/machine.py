# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.vm.machine import CLOCKS, Boot, Machine, qemu_command

__all__ = ["CLOCKS", "Boot", "Machine", "qemu_command"]

# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.debian import BOOT_MODULES, SERIES, UNUSED, check_series, unpack

__all__ = ["BOOT_MODULES", "SERIES", "UNUSED", "check_series", "unpack"]

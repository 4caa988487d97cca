# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.kernel.kconfig import Options, format_options, parse_options
from nostall.lab.config import DEBIAN, FLAVOURS, Flavour, check_options

__all__ = [
    "DEBIAN",
    "FLAVOURS",
    "Flavour",
    "Options",
    "check_options",
    "format_options",
    "parse_options",
]

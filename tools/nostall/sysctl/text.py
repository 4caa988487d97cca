# SPDX-License-Identifier: GPL-2.0-only
"""The released names of what is now in nostall.text and nostall.units."""

from nostall.text import SHOWN_CHARACTERS, decode, encode, printable, quoted
from nostall.units import show_bytes

__all__ = ["SHOWN_CHARACTERS", "decode", "encode", "printable", "quoted", "show_bytes"]

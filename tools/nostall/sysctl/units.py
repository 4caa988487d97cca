# SPDX-License-Identifier: GPL-2.0-only
"""The released names of what is now in nostall.units."""

from nostall.units import bits_per_second, seconds, size_in_bytes

__all__ = ["bits_per_second", "seconds", "size_in_bytes"]

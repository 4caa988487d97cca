# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.drift import DEFINITION, added_code, check, differing

__all__ = ["DEFINITION", "added_code", "check", "differing"]

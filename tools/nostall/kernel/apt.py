# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.apt import KEYRING, Apt

__all__ = ["KEYRING", "Apt"]

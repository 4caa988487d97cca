# SPDX-License-Identifier: GPL-2.0-only
"""Checks of disks and of dm-crypt."""

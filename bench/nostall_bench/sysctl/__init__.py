# SPDX-License-Identifier: GPL-2.0-only
"""Measurements behind the sysctl toolkit: the window that `size` gives, and audit's speed."""

# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.net.tuning."""

from nostall_bench.net.tuning import BEFORE, HYSTART, for_long_paths, profile, tune

__all__ = ["BEFORE", "HYSTART", "for_long_paths", "profile", "tune"]

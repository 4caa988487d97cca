# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.in_lab."""

from nostall_bench.run.in_lab import Keep, measure

__all__ = ["Keep", "measure"]

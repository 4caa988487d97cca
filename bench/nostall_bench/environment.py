# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.environment."""

from nostall.ram import memory_pages
from nostall.ram import total_ram as memory_bytes
from nostall_bench.run.environment import busy_seconds, describe

__all__ = ["busy_seconds", "describe", "memory_bytes", "memory_pages"]

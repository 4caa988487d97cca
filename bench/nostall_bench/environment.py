# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.environment."""

from nostall_bench.run.environment import busy_seconds, describe, memory_bytes, memory_pages

__all__ = ["busy_seconds", "describe", "memory_bytes", "memory_pages"]

# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.journal."""

from nostall_bench.run.journal import SAME_MACHINE, Journal

__all__ = ["SAME_MACHINE", "Journal"]

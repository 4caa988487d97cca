# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.exports."""

from nostall_bench.report.exports import write

__all__ = ["write"]

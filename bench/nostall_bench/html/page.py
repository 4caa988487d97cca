# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.page."""

from nostall_bench.report.page import TEXT_WIDTH, render

__all__ = ["TEXT_WIDTH", "render"]

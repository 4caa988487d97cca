# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.spreadsheet."""

from nostall_bench.report.spreadsheet import FACTS, FIGURES, FORMAT_VERSION, HEADINGS, render

__all__ = ["FACTS", "FIGURES", "FORMAT_VERSION", "HEADINGS", "render"]

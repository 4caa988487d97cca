# SPDX-License-Identifier: GPL-2.0-only
"""Statistics, comparison, tables, CSV and HTML. All are made from saved results alone."""

from nostall_bench.report.terminal import MOST_ROWS, as_text, compare, show

__all__ = ["MOST_ROWS", "as_text", "compare", "show"]

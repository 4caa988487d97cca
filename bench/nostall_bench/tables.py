# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.tables."""

from nostall_bench.report.tables import (
    COMPARISON_HEADINGS,
    SERIES_HEADINGS,
    by_row,
    clock,
    comparison_row,
    describe_machine,
    histograms,
    interval,
    medians,
    number,
    series_row,
    table,
)

__all__ = [
    "COMPARISON_HEADINGS",
    "SERIES_HEADINGS",
    "by_row",
    "clock",
    "comparison_row",
    "describe_machine",
    "histograms",
    "interval",
    "medians",
    "number",
    "series_row",
    "table",
]

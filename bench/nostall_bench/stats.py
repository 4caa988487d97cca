# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.stats."""

from nostall_bench.report.stats import (
    CONFIDENCE,
    TAIL,
    Estimate,
    median_of,
    paired_ratio,
    ratio_range,
    unpaired_ratio,
)

__all__ = [
    "CONFIDENCE",
    "TAIL",
    "Estimate",
    "median_of",
    "paired_ratio",
    "ratio_range",
    "unpaired_ratio",
]

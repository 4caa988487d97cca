# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.comparison."""

from nostall_bench.report.comparison import (
    INSTRUCTION_MARGIN,
    SEPARATE_WALL_MARGIN,
    VERDICTS,
    WALL_MARGIN,
    Comparison,
    between,
    compare,
    counts_instructions,
    margins,
    tally,
    within,
)
from nostall_bench.series import Metric, Series

__all__ = [
    "INSTRUCTION_MARGIN",
    "SEPARATE_WALL_MARGIN",
    "VERDICTS",
    "WALL_MARGIN",
    "Comparison",
    "Metric",
    "Series",
    "between",
    "compare",
    "counts_instructions",
    "margins",
    "tally",
    "within",
]

# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.plots."""

from nostall_bench.report.plots import (
    AMBER,
    BLUE,
    COLOURS,
    GREEN,
    MOST_ROWS,
    PINK,
    PLOTTERS,
    RANKS,
    RED,
    SKY,
    STYLE,
    Plot,
    as_svg,
    of,
)

__all__ = [
    "AMBER",
    "BLUE",
    "COLOURS",
    "GREEN",
    "MOST_ROWS",
    "PINK",
    "PLOTTERS",
    "RANKS",
    "RED",
    "SKY",
    "STYLE",
    "Plot",
    "as_svg",
    "of",
]

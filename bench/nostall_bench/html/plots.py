# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.plots, and to each harness's own plots.py."""

from nostall_bench.harness import Plot
from nostall_bench.report.plots import as_svg, of

__all__ = ["Plot", "as_svg", "of"]

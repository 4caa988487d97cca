# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.latency."""

from nostall_bench.run.latency import TOTALS, trace_latency

__all__ = ["TOTALS", "trace_latency"]

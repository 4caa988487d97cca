# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.views."""

from nostall_bench.report.views import KINDS, MACHINE_FACTS, Kind, View, blaming, load, mismatches

__all__ = ["KINDS", "MACHINE_FACTS", "Kind", "View", "blaming", "load", "mismatches"]

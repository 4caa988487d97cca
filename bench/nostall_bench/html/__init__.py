# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report."""

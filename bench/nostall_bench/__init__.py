# SPDX-License-Identifier: GPL-2.0-only
"""Benchmark harnesses: each writes raw samples, and tables are made from those."""

# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.rounds."""

from nostall_bench.run.rounds import RoundSettings, Variant, by_variant, in_turn, series_of

__all__ = ["RoundSettings", "Variant", "by_variant", "in_turn", "series_of"]

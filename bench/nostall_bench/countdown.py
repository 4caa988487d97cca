# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.countdown."""

from nostall_bench.run.countdown import Countdown

__all__ = ["Countdown"]

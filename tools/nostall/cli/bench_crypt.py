# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.crypt.command."""

from nostall.cli.bench import bench
from nostall_bench.crypt.command import axis

__all__ = ["axis", "crypt"]

crypt = bench.commands["crypt"]

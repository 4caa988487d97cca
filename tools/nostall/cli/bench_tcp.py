# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.tcp.command."""

from nostall.cli.bench import bench

tcp = bench.commands["tcp"]

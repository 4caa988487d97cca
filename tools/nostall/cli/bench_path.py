# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall.cli.bench_daemon and nostall_bench.tcp.command."""

from nostall.cli.bench import bench
from nostall.cli.bench_daemon import daemon
from nostall_bench.tcp.command import flows, port

__all__ = ["daemon", "flows", "port", "reader"]

reader = bench.commands["reader"]

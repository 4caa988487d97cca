# SPDX-License-Identifier: GPL-2.0-only
"""Moved to each harness's own folder in nostall_bench."""

from nostall.cli.bench import bench

connect = bench.commands["connect"]
priority = bench.commands["priority"]
sendbuf = bench.commands["sendbuf"]

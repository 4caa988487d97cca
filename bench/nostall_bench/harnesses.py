# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.harness and nostall_bench.run.measuring."""

from nostall import process
from nostall_bench.harness import Settings
from nostall_bench.run.measuring import command_for, main, measure, measure_in_parts

__all__ = ["Settings", "command_for", "measure", "measure_in_parts"]

if __name__ == "__main__":
    process.run_program(main)

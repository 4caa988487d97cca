# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.measuring."""

from nostall import process
from nostall_bench.run.measuring import (
    RUNNERS,
    Settings,
    command_for,
    main,
    measure,
    measure_in_parts,
)

__all__ = ["RUNNERS", "Settings", "command_for", "main", "measure", "measure_in_parts"]

if __name__ == "__main__":
    process.run_program(main)

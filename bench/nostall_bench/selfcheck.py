# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.crypt.selfcheck."""

from nostall import process
from nostall_bench.crypt.selfcheck import COMPARISONS, ONE_VARIANT, ROUNDS, main

__all__ = ["COMPARISONS", "ONE_VARIANT", "ROUNDS", "main"]

if __name__ == "__main__":
    process.run_program(main)

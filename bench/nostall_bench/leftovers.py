# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.run.leftovers."""

from nostall_bench.run.leftovers import (
    EXIT_SECONDS,
    FORMAT_VERSION,
    MARK,
    NOTES,
    Step,
    if_killed,
    setting,
    sole_run,
    undone_by,
)

__all__ = [
    "EXIT_SECONDS",
    "FORMAT_VERSION",
    "MARK",
    "NOTES",
    "Step",
    "if_killed",
    "setting",
    "sole_run",
    "undone_by",
]

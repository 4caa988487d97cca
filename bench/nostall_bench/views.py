# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.report.views and nostall_bench.harness."""

import contextlib
from pathlib import Path

from nostall_bench import harness
from nostall_bench.harness import Summary as Kind
from nostall_bench.report.views import MACHINE_FACTS, View, load, mismatches

__all__ = ["KINDS", "MACHINE_FACTS", "Kind", "View", "blaming", "load", "mismatches"]

KINDS = {name: each.summary for name, each in harness.every().items()}


def blaming(*paths: Path) -> contextlib.AbstractContextManager[None]:
    """A result is checked as it loads, so no later error is its fault."""
    return contextlib.nullcontext()

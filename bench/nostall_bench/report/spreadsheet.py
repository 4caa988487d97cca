# SPDX-License-Identifier: GPL-2.0-only
"""Results as CSV: one line for each figure."""

import csv
import io
from collections.abc import Sequence

from nostall.measurement import stats
from nostall_bench.report.views import View

FORMAT_VERSION = 1
FACTS = ("label", "host", "kernel", "clock")
HEADINGS = ("format_version", "file", "harness", *FACTS, "row", "variant", "metric", "unit")
FIGURES = ("n", "median", "low", "high")


def _text(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula. It can also split at a semicolon."""
    parts = str(value or "").split(";")
    return ";".join(
        f"'{part}" if part.lstrip(' \t\r\n"').startswith(("=", "+", "-", "@")) else part
        for part in parts
    )


def render(shown: Sequence[View]) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(HEADINGS + FIGURES)
    for view in shown:
        facts = [view.result["environment"].get(fact) for fact in FACTS]
        for each in view.series:
            found = stats.median_of(each.values)
            texts = view.path.name, view.result["harness"], *facts, each.row, each.variant
            numbers = found.n, found.median, *(found.interval or ("", ""))
            names = each.metric.name, each.metric.unit
            writer.writerow([FORMAT_VERSION, *map(_text, texts + names), *numbers])
    return output.getvalue()

# SPDX-License-Identifier: GPL-2.0-only
"""One page for several results, with nothing to fetch and no script."""

import base64
from collections.abc import Sequence

import jinja2

from nostall import resources
from nostall_bench.report import comparison, plots, tables, terminal, views
from nostall_bench.report.views import View

TEXT_WIDTH = 110


def _is_brief(setting: object) -> bool:
    """A list of records would fill the page, and the tables name each."""
    return not (isinstance(setting, list) and any(isinstance(each, dict) for each in setting))


def _section(view: View) -> dict[str, object]:
    saved = view.result
    settings = {key: value for key, value in saved["settings"].items() if _is_brief(value)}
    return {
        "title": view.title,
        "machine": tables.describe_machine(saved),
        "verdict": view.verdict,
        # As images, the plots can run nothing, whatever text is in them.
        "plots": [
            (plot.caption, base64.b64encode(plots.as_svg(plot.figure)).decode())
            for plot in plots.of(saved)
        ],
        "tally": comparison.tally(view.comparisons),
        "margin": comparison.margins(view.comparisons) if view.comparisons else "",
        "comparisons": [tables.comparison_row(each) for each in view.comparisons],
        "series": [tables.series_row(each) for each in view.series],
        "text": terminal.as_text(view.tables, TEXT_WIDTH) if view.tables else "",
        "facts": {"file": view.path.name, "started": saved["started"]}
        | dict(saved["environment"])
        | settings,
    }


def render(shown: Sequence[View]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(resources.text("nostall_bench.report", "page.html"))
    warnings = views.mismatches(shown)
    return template.render(
        sections=[_section(view) for view in shown],
        warnings=warnings,
        comparison_headings=tables.COMPARISON_HEADINGS,
        series_headings=tables.SERIES_HEADINGS,
        most_rows=terminal.MOST_ROWS,
    )

# SPDX-License-Identifier: GPL-2.0-only
"""One page for several results, with nothing to fetch and no script."""

import base64
from collections.abc import Sequence

import jinja2
from rich.console import RenderableType
from rich.table import Table

from nostall import resources
from nostall_bench.report import comparison, plots, tables, terminal, views
from nostall_bench.report.views import View

TEXT_WIDTH = 110


def _block(part: RenderableType) -> dict[str, object]:
    if not isinstance(part, Table):
        return {"text": terminal.as_text([part], TEXT_WIDTH)}
    rows = zip(*(column.cells for column in part.columns), strict=True)
    return {"headings": [column.header for column in part.columns], "rows": list(rows)}


def _is_brief(setting: object) -> bool:
    """A list of records would fill the page, and the tables name each."""
    return not (isinstance(setting, list) and any(isinstance(each, dict) for each in setting))


def _section(view: View) -> dict[str, object]:
    saved = view.result
    settings = {key: value for key, value in saved["settings"].items() if _is_brief(value)}
    compared = view.reworded_comparisons(view.comparisons)
    instructions = comparison.counts_instructions(saved)
    return {
        "title": view.title,
        "about": view.words.about,
        "machine": tables.describe_machine(saved),
        "verdict": view.verdict or ["This result holds no comparison."],
        "terms": view.terms,
        # As images, the plots can run nothing, whatever text is in them.
        "plots": [
            (plot.caption, base64.b64encode(plots.as_svg(plot.figure)).decode())
            for plot in plots.of(saved)
        ],
        "tally": comparison.tally(compared),
        "grounds": comparison.grounds(compared, instructions) if compared else [],
        "comparisons": [_block(part) for part in tables.of_comparisons(compared)],
        "few_comparisons": len(compared) <= terminal.MOST_ROWS,
        "series": [_block(part) for part in tables.of_series(view.reworded(view.series))],
        "details": [_block(part) for part in view.tables if part],
        "facts": {"file": view.path.name, "started": saved["started"]}
        | dict(saved["environment"])
        | settings,
    }


def render(shown: Sequence[View]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(resources.text("nostall_bench.report", "page.html"))
    return template.render(
        sections=[_section(view) for view in shown],
        warnings=views.mismatches(shown),
        emulated=[tables.is_emulated(view.result) for view in shown],
    )

# SPDX-License-Identifier: GPL-2.0-only
"""nostall report"""

from pathlib import Path

import click

from nostall.cli.pathtypes import INPUT, OUTPUT
from nostall.progress import say
from nostall_bench.report import exports, views
from nostall_bench.report.terminal import show


@click.command()
@click.argument("files", nargs=-1, required=True, type=INPUT)
@click.option("--html", type=OUTPUT, metavar="OUT", help="Write one page with plots instead.")
@click.option("--csv", type=OUTPUT, metavar="OUT", help="Write every figure as CSV instead.")
@click.option("--all", "everything", is_flag=True, help="Print every figure and comparison.")
def report(files: tuple[Path, ...], html: Path | None, csv: Path | None, everything: bool) -> None:
    """Show saved benchmark results: medians, confidence intervals and verdicts."""
    shown = [views.load(file) for file in files]
    if html or csv:
        exports.write(shown, html, csv)
    else:
        for view in shown:
            show(view, everything)
    for warning in views.mismatches(shown):
        say(warning)

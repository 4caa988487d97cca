# SPDX-License-Identifier: GPL-2.0-only
"""nostall demo"""

import click

from nostall.cli.bench.common import measure
from nostall.cli.lab import options
from nostall_bench import result
from nostall_bench.crypt.settings import PUBLISHED
from nostall_bench.report import exports, terminal, views
from nostall_bench.tcp.rows import ROWS
from nostall_bench.tcp.settings import DEFAULT_LIMIT, Cell, TcpSettings

# The provoked overflow, with the default 6 MiB of buffer and the unprovoked control beside it.
TCP = TcpSettings(
    [
        Cell(ROWS[name], column, DEFAULT_LIMIT)
        for name, column in (
            ("provoked-512", "off"),
            ("provoked-512", "ours"),
            ("provoked-6", "off"),
            ("plain-512", "ours"),
            ("iperf3-300ms-512", "ours"),
        )
    ]
)


@click.command()
@options.series
def demo(series: str) -> None:
    """Run both benchmarks in the lab's guest, and show before and after."""
    page = result.default_path("demo").with_suffix(".html")
    result.prepare_path(page, "run the demo in a folder that you may write")
    shown = [views.load(measure(each, series=series).path) for each in (TCP, PUBLISHED)]
    for view in shown:
        terminal.show(view)
    exports.write(shown, page)
    click.echo(f"\nThe report, with plots: {page}")

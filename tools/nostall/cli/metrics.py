# SPDX-License-Identifier: GPL-2.0-only
"""nostall metrics"""

from pathlib import Path

import click

from nostall.files import write_atomically
from nostall.metrics import collect, render
from nostall.progress import say


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Replace this file atomically, instead of printing.",
)
def metrics(out: Path | None) -> None:
    """Print Prometheus text for node_exporter's textfile collector."""
    text = render(collect(say)).encode()
    if out:
        write_atomically(out, text)
    else:
        click.echo(text, nl=False)

# SPDX-License-Identifier: GPL-2.0-only
"""nostall report"""

from pathlib import Path

import click

from nostall_bench.report import show


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
def report(files: tuple[Path, ...]) -> None:
    """Print the tables of saved benchmark results."""
    for file in files:
        show(file)

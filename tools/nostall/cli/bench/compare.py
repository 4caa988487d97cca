# SPDX-License-Identifier: GPL-2.0-only
"""nostall compare"""

import sys
from pathlib import Path

import click

from nostall.cli.pathtypes import INPUT
from nostall_bench.report import terminal, views


@click.command()
@click.argument("old", type=INPUT)
@click.argument("new", type=INPUT)
def compare(old: Path, new: Path) -> None:
    """Say whether each figure really changed between two results. Exits with 1 if one is worse."""
    compared = terminal.compare(views.load(old), views.load(new))
    sys.exit(int(any(each.verdict == "worse" for each in compared)))

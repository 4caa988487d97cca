# SPDX-License-Identifier: GPL-2.0-only
"""nostall metrics"""

from __future__ import annotations

from pathlib import Path

import click

from nostall import paths
from nostall.cli import pathtypes
from nostall.cli.sysctl_options import waivers_option
from nostall.metrics import collect, render
from nostall.progress import say
from nostall.sysctl.sources import File


@click.command()
@click.option(
    "--out", type=pathtypes.OUTPUT, help="Replace this file atomically, instead of printing."
)
@waivers_option
def metrics(out: Path | None, waivers: File | None) -> None:
    """Print Prometheus text for node_exporter's textfile collector."""
    paths.write(out or paths.STANDARD, render(collect(say, waivers)).encode())

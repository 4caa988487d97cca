# SPDX-License-Identifier: GPL-2.0-only
"""nostall metrics"""

from __future__ import annotations

import os
from pathlib import Path

import click

from nostall import paths
from nostall.cli import pathtypes
from nostall.cli.sysctl.options import waivers_option
from nostall.metrics import FILES, collect, shipped
from nostall.metrics.samples import render
from nostall.progress import say
from nostall.sysctl.files.sources import File


@click.command()
@click.option(
    "--out", type=pathtypes.OUTPUT, help="Replace this file atomically, instead of printing."
)
@click.option(
    "--print",
    "name",
    type=click.Choice(FILES),
    help="Instead, give this systemd unit, the alert rules or the Grafana dashboard.",
)
@waivers_option
def metrics(out: Path | None, name: str | None, waivers: File | None) -> None:
    """Print Prometheus text for node_exporter's textfile collector."""
    content = shipped(name) if name else render(collect(say, waivers)).encode()
    # node_exporter runs as another user. A file that is there already keeps its mode.
    os.umask(os.umask(0) & 0o022)
    paths.write(out or paths.STANDARD, content)

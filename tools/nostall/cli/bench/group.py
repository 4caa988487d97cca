# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench"""

import click

from nostall.cli.bench.common import command_for
from nostall.cli.bench.daemon import daemon
from nostall_bench import harness


@click.group(
    commands=[daemon, *(command_for(each) for each in harness.every().values() if each.command)]
)
def bench() -> None:
    """Measure the stalls, with and without the patches and the profiles."""

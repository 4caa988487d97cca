# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench"""

import click

from nostall.cli.bench_crypt import crypt
from nostall.cli.bench_path import daemon, reader
from nostall.cli.bench_profiles import connect, priority, sendbuf
from nostall.cli.bench_tcp import tcp


@click.group(commands=[connect, crypt, daemon, priority, reader, sendbuf, tcp])
def bench() -> None:
    """Measure the stalls, with and without the patches and the profiles."""

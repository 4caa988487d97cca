# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench crypt"""

from typing import Any

import click

from nostall.cli.bench_common import SECONDS, harness_options, run_harness
from nostall_bench.crypt.settings import VARIANTS, CryptSettings


@click.command()
@click.option(
    "--variant", "variants", type=click.Choice(VARIANTS), multiple=True, help="Repeat for several."
)
@click.option(
    "--seconds", type=SECONDS, default=CryptSettings.seconds, show_default=True, help="Of each run."
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    default=CryptSettings.rounds,
    show_default=True,
    help="Runs of each variant; the variants take turns.",
)
@harness_options
def crypt(variants: tuple[str, ...], seconds: int, rounds: int, **where: Any) -> None:
    """fio with 4 KiB requests, on LUKS2 volumes on RAM disks."""
    run_harness(CryptSettings(tuple(dict.fromkeys(variants or VARIANTS)), seconds, rounds), **where)

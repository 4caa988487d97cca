# SPDX-License-Identifier: GPL-2.0-only
"""The Makefile's way in."""

import sys
from pathlib import Path

import click

from nostall import process
from nostall.kernel import manifest
from nostall.lab.suite import running, stages


@click.command()
@click.option("--series", help="Only the stages of this series.")
@click.option("--source", type=click.Path(path_type=Path), help="The kernel of that series.")
@click.option("--dry-run", is_flag=True, help="Only print the table.")
def main(series: str | None, source: Path | None, dry_run: bool) -> None:
    """Run each stage that has not passed on today's files, in a clone, and print a table."""
    known = manifest.load()
    if series:
        known.series_named(series)
        chosen = stages.of_series(series)
    elif source:
        raise click.UsageError("one kernel is of one series: run `make test-series SOURCE=...`.")
    else:
        chosen = stages.general() + [s for name in known.series for s in stages.of_series(name)]
    sys.exit(0 if running.run(chosen, source and source.resolve(), dry_run=dry_run) else 1)


if __name__ == "__main__":
    process.run_program(main)

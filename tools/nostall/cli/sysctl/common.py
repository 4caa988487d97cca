# SPDX-License-Identifier: GPL-2.0-only
"""What the commands under `nostall sysctl` share, apart from options."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import click

from nostall.cli.output import show
from nostall.sysctl.audit import display
from nostall.sysctl.audit.findings import RefusedError
from nostall.sysctl.files.sources import File


@contextlib.contextmanager
def showing_refusals() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        show(display.finding_lines(error.findings), err=True)
        raise


def refuse_shared_input(files: Iterable[str], waivers: File | None) -> None:
    """The second to read it would get nothing, and an empty file passes."""
    standard = {"-", "/dev/stdin"}
    if waivers and waivers.path in standard and standard.intersection(files):
        raise click.UsageError("Standard input can be read only once: give --waivers a file.")

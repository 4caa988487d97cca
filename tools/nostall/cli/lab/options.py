# SPDX-License-Identifier: GPL-2.0-only
"""Options that several commands share."""

import click

from nostall.cli import pathtypes
from nostall.kernel.folders import DEFAULT_SERIES
from nostall.lab.config import DEBIAN, FLAVOURS

series = click.option("--series", default=DEFAULT_SERIES, show_default=True, help="Kernel series.")
flavour = click.option(
    "--flavour",
    type=click.Choice([*FLAVOURS, DEBIAN]),
    default="lab",
    show_default=True,
    help="lab is patched; debug adds KASAN, lockdep and other checks; "
    "stock is lab without the patches; debian is Debian's own image, of 6.1 or 6.12.",
)
source = click.option(
    "--source",
    type=pathtypes.EXISTING,
    metavar="DIR|TARBALL",
    help="Kernel source to use instead of Debian's. It is copied, never changed.",
)

# SPDX-License-Identifier: GPL-2.0-only
"""The lab and the harnesses need Python 3.11, and nostall.pyz leaves them out."""

import importlib.util
import sys

import click

from nostall.errors import NostallError


def is_present() -> bool:
    return sys.version_info >= (3, 11) and importlib.util.find_spec("nostall.lab") is not None


def stand_in(name: str) -> click.Command:
    """A command that only says why it is not here, whatever its arguments are."""

    def refuse() -> None:
        raise NostallError(
            f"`{click.get_current_context().command_path}` belongs to the lab and the harnesses, "
            "which need Python 3.11 and are not in nostall.pyz: install the nostall package"
        )

    return click.Command(
        name,
        callback=refuse,
        help="Needs the full package, on Python 3.11.",
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )

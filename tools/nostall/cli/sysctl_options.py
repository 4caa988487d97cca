# SPDX-License-Identifier: GPL-2.0-only
"""Options that the commands under `nostall sysctl` share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nostall import paths, units
from nostall.cli import pathtypes
from nostall.errors import NostallError
from nostall.sysctl import keys, profiles, waivers
from nostall.sysctl.root import MAX_FILE_BYTES, Root
from nostall.sysctl.sources import File

PROFILES = (
    f"A PROFILE is one of: {', '.join(profiles.FILE_NAMES)}. "
    "A FILE can also be a folder of *.conf files, a pipe, or - for standard input."
)


def as_typed(context: click.Context) -> dict[str, str]:
    """The text that each option with a `parsed_by` callback was given."""
    typed: dict[str, str] = context.meta.setdefault("nostall.typed", {})
    return typed


def parsed_by(parse: Callable[[str], object]) -> Callable[[Any, Any, str | None], object]:
    def callback(context: Any, parameter: Any, text: str | None) -> object:
        if text is None:
            return None
        if context:
            as_typed(context)[parameter.opts[0]] = text
        try:
            return parse(text)
        except NostallError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def release(text: str) -> str:
    keys.parse_version(text)
    return text.strip().removeprefix("v")


def read_waivers(path: Path) -> File:
    """Refuses a faulty file before any work."""
    waivers.parse(file := File(str(path), paths.read(path, MAX_FILE_BYTES)))
    return file


root_option = click.option(
    "--root",
    "image",
    type=pathtypes.FOLDER,
    callback=lambda _context, _parameter, folder: folder and Root(folder),
    help="An image or a copy of a host. The running kernel is neither read nor written.",
)
kernel_option = click.option(
    "--kernel",
    metavar="VERSION",
    callback=parsed_by(release),
    help="The kernel in question, such as 6.12, instead of the host's own.",
)
ram_option = click.option(
    "--ram",
    metavar="SIZE",
    callback=parsed_by(units.size_in_bytes),
    help="The host's memory, such as 64GiB, instead of this machine's.",
)
waivers_option = click.option(
    "--waivers",
    type=pathtypes.INPUT,
    callback=lambda _context, _parameter, path: path and read_waivers(path),
    help=f"Findings to let pass.  [default: the host's {waivers.HOST_FILE}]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
all_option = click.option("--all", "everything", is_flag=True, help="Show every key and finding.")

# SPDX-License-Identifier: GPL-2.0-only
"""Options that the commands under `nostall sysctl` share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from nostall import paths, units
from nostall.cli import pathtypes
from nostall.errors import NostallError
from nostall.progress import say
from nostall.sysctl import keys
from nostall.sysctl.audit import waivers
from nostall.sysctl.files import profiles, sources
from nostall.sysctl.files.root import MAX_FILE_BYTES, Root
from nostall.sysctl.files.sources import File
from nostall.sysctl.host.facts import Target
from nostall.text import printable

Command = Callable[..., None]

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


def once(callback: Callable[[Any, Any, Any], object]) -> dict[str, Any]:
    """Settings for an option of which Click would take the last, and pass over the others."""

    def only(context: Any, parameter: Any, given: Sequence[object]) -> object:
        if len(set(given)) > 1:
            raise click.UsageError(
                f"{parameter.opts[0]} is given {len(given)} times: run the command once for each."
            )
        return callback(context, parameter, given[0]) if given else None

    return {"multiple": True, "callback": only}


def _image(context: click.Context, _parameter: click.Parameter, folder: Path) -> Root:
    # To audit it is a finding. The others can be meant to fill an empty folder.
    if context.command.name != "audit" and (doubt := sources.why_no_root(Root(folder))):
        say(printable(doubt))
    return Root(folder)


root_option = click.option(
    "--root",
    "image",
    type=pathtypes.FOLDER,
    help="An image or a copy of a host. The running kernel is neither read nor written.",
    **once(_image),
)
kernel_option = click.option(
    "--kernel",
    metavar="VERSION",
    help="The kernel in question, such as 6.12 or 6.12.38, instead of the host's own.",
    **once(parsed_by(release)),
)
ram_option = click.option(
    "--ram",
    metavar="SIZE",
    help="The host's memory, such as 64GiB, instead of this machine's.",
    **once(parsed_by(units.size_in_bytes)),
)
patched_option = click.option(
    "--patched/--unpatched",
    default=None,
    help="Whether the kernel has the nostall TCP patch.  [default: as far as it shows]",
)
waivers_option = click.option(
    "--waivers",
    type=pathtypes.INPUT,
    help=f"Findings to let pass.  [default: the host's {waivers.HOST_FILE}]",
    **once(lambda _context, _parameter, path: read_waivers(path)),
)
all_option = click.option("--all", "everything", is_flag=True, help="Show every key and finding.")

_OF_A_TARGET = {
    "image": root_option,
    "kernel": kernel_option,
    "ram": ram_option,
    "patched": patched_option,
    "waivers": waivers_option,
}


def target_options(*, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """The options that say which machine is meant. The command gets them as one `target`."""
    names = [name for name in _OF_A_TARGET if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(target=Target(**{name: given.pop(name) for name in names}), **given)

        return functools.reduce(lambda done, name: _OF_A_TARGET[name](done), names[::-1], run)

    return decorate

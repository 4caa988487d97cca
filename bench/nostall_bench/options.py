# SPDX-License-Identifier: GPL-2.0-only
"""A harness's command, made from the fields of its settings."""

from dataclasses import fields
from typing import NamedTuple, get_args, get_type_hints

import click

from nostall_bench.harness import Settings


class Flag(NamedTuple):
    """Annotates a field with its option's values and help."""

    values: click.ParamType
    help: str


def command_of(settings: type[Settings], summary: str) -> click.Command:
    hints = get_type_hints(settings, include_extras=True)
    options: list[click.Parameter] = [
        click.Option(
            [f"--{field.name.replace('_', '-')}"],
            type=flag.values,
            default=field.default,
            show_default=True,
            help=flag.help,
        )
        for field in fields(settings)
        for flag in get_args(hints[field.name])
        if isinstance(flag, Flag)
    ]
    return click.Command(settings.harness, params=options, callback=settings, help=summary)

# SPDX-License-Identifier: GPL-2.0-only
"""The arguments that are paths, found in the commands themselves, so that a new one is tested."""

from typing import NamedTuple

import click

from nostall.cli import pathtypes
from nostall.cli.main import nostall


class Argument(NamedTuple):
    words: tuple
    command: click.Command
    parameter: click.Parameter


def every_parameter(command, words=()):
    found = {" ".join([*words, p.opts[0]]): Argument(words, command, p) for p in command.params}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            found |= every_parameter(command.get_command(context, name), (*words, name))
    return found


PATHS = {
    name: argument
    for name, argument in every_parameter(nostall).items()
    if isinstance(argument.parameter.type, pathtypes.UserPath)
}
INPUTS = [name for name in PATHS if PATHS[name].parameter.type is pathtypes.INPUT]
OUTPUTS = [name for name in PATHS if PATHS[name].parameter.type is pathtypes.OUTPUT]

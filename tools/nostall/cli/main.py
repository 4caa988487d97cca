# SPDX-License-Identifier: GPL-2.0-only
"""The `nostall` command."""

import importlib

import click

from nostall.process import run_program

# Each is the attribute of the same name in the module of the same name.
COMMANDS = (
    "bench",
    "compare",
    "crypt",
    "demo",
    "kernel",
    "metrics",
    "report",
    "sysctl",
    "trace",
    "vm",
)


class LazyGroup(click.Group):
    """Import a command only when it is used, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"nostall.cli.{cmd_name}"), cmd_name
        )
        return command


@click.group(cls=LazyGroup)
@click.version_option(package_name="nostall")
def nostall() -> None:
    """Kernel patches and tuning against TCP collapse and dm-crypt queueing stalls."""


def main() -> None:
    run_program(lambda: nostall(prog_name="nostall"))

# SPDX-License-Identifier: GPL-2.0-only
"""The `nostall` command."""

from __future__ import annotations

import importlib
import signal
from typing import Any

import click

from nostall.cli import full_install
from nostall.errors import NostallError
from nostall.process import run_program
from nostall.progress import say

# As --help lists them: each command's name, and its module in nostall.cli and its attribute there.
SECTIONS = {
    "On a server": {
        "doctor": "doctor:doctor",
        "flows": "flows:flows",
        "sysctl": "sysctl.group:sysctl",
        "crypt": "crypt:crypt",
        "try": "trial:trial",
        "trace": "trace:trace",
        "metrics": "metrics:metrics",
        "kernel": "kernel:kernel",
    },
    "Benchmarks": {
        "bench": "bench.group:bench",
        "report": "bench.report:report",
        "compare": "bench.compare:compare",
    },
    "The lab, for trying and maintaining the patches": {
        "demo": "lab.demo:demo",
        "vm": "lab.vm:vm",
    },
}
COMMANDS = {name: place for section in SECTIONS.values() for name, place in section.items()}


def _summarise(command: click.Command) -> None:
    """In a list of commands, Click cuts a description off, but wraps a `short_help`."""
    command.short_help = command.short_help or " ".join(
        (command.help or "").partition("\n\n")[0].split()
    )
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _summarise(subcommand)


class LazyGroup(click.Group):
    """Import a command only when it is used, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name].split(":")
        if module.startswith(("bench.", "lab.")) and not full_install.is_present():
            command = full_install.stand_in(cmd_name)
        else:
            command = getattr(importlib.import_module(f"nostall.cli.{module}"), attribute)
        _summarise(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, names in SECTIONS.items():
            found = {name.ljust(width): self.get_command(ctx, name) for name in names}
            with formatter.section(heading):
                formatter.write_dl([(n, c.get_short_help_str()) for n, c in found.items() if c])

    def invoke(self, ctx: click.Context) -> Any:
        """Click would end each of these with status 1, which means a finding."""
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            say("\nInterrupted.")
            raise SystemExit(128 + signal.SIGINT) from None
        except (EOFError, BrokenPipeError) as error:
            raise NostallError(f"a file or a helper program ended too early: {error}") from None


@click.group(cls=LazyGroup)
@click.version_option(package_name="nostall")
def nostall() -> None:
    """Kernel patches and tuning against TCP collapse and dm-crypt queueing stalls."""


def main() -> None:
    run_program(lambda: nostall(prog_name="nostall"))

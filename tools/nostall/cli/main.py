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

# The module of nostall.cli that has each, under the command's own name.
COMMANDS = {
    "bench": "bench.group",
    "compare": "bench.compare",
    "crypt": "crypt",
    "demo": "lab.demo",
    "doctor": "doctor",
    "flows": "flows",
    "kernel": "kernel",
    "metrics": "metrics",
    "report": "bench.report",
    "sysctl": "sysctl.group",
    "trace": "trace",
    "vm": "lab.vm",
}


class LazyGroup(click.Group):
    """Import a command only when it is used, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if COMMANDS[cmd_name].startswith(("bench.", "lab.")) and not full_install.is_present():
            return full_install.stand_in(cmd_name)
        command: click.Command = getattr(
            importlib.import_module(f"nostall.cli.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command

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

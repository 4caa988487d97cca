# SPDX-License-Identifier: GPL-2.0-only
"""nostall vm"""

import sys
from dataclasses import replace

import click

from nostall.cli.lab import options
from nostall.lab.build import current_kernel
from nostall.lab.vm.guest import DEFAULT_TIMEOUT_SECONDS, run_in_guest
from nostall.lab.vm.machine import CLOCKS, Machine


@click.group()
def vm() -> None:
    """Run commands under the lab's kernel, in QEMU."""


@vm.command(context_settings={"allow_interspersed_args": False})
@options.series
@options.flavour
@click.option("--clock", type=click.Choice(CLOCKS), default="wall", show_default=True)
@click.option("--cpus", type=click.IntRange(1, 64), help="[default: 2; 1 on the instruction clock]")
@click.option(
    "--one-thread",
    is_flag=True,
    help="Emulate the CPUs in turn. That is faster unless each can have a core of this machine.",
)
@click.option("--no-aes", is_flag=True, help="Give the guest a CPU without AES-NI.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 7 * 86400),
    default=DEFAULT_TIMEOUT_SECONDS,
    show_default=True,
    help="Seconds of the host's time after which the guest counts as hung.",
)
@click.argument("command", nargs=-1, required=True)
def run(
    series: str,
    flavour: str,
    clock: str,
    cpus: int | None,
    one_thread: bool,
    no_aes: bool,
    timeout: int,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND as root in a guest, and pass on its output and exit status.

    The guest sees this machine's files. Only what it writes in the working directory is kept.
    The kernel is built first, if need be.
    """
    machine = replace(Machine.for_clock(clock, cpus, aes=not no_aes), one_thread=one_thread)
    sys.exit(
        run_in_guest(
            current_kernel(series, flavour),
            machine,
            command,
            stdout=sys.stdout.buffer,
            stderr=sys.stderr.buffer,
            timeout=timeout,
        )
    )

# SPDX-License-Identifier: GPL-2.0-only
"""nostall sysctl size"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

import click

from nostall import advice, units
from nostall.cli.output import in_json, json_option, show
from nostall.cli.sysctl.options import as_typed, kernel_option, parsed_by, ram_option
from nostall.errors import CheckFailedError
from nostall.proc.ram import total_ram
from nostall.progress import say
from nostall.sysctl import keys
from nostall.sysctl.host import facts, live
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.sysctl.sizing import buffers, output, refusal
from nostall.sysctl.sizing import connections as connection_limits
from nostall.sysctl.sizing.arithmetic import Sizing
from nostall.sysctl.sizing.need import Need

_COUNT = click.IntRange(1, refusal.MAX_COUNT)


@click.command()
@click.option(
    "--rtt",
    metavar="TIME",
    callback=parsed_by(units.seconds),
    help="The longest round trip, such as 300ms.",
)
@click.option(
    "--rate",
    metavar="RATE",
    callback=parsed_by(units.bits_per_second),
    help="What one flow should reach, such as 3.5Gbit.",
)
@click.option("--flows", type=_COUNT, help="How many such flows run at once.  [default: 1]")
@click.option(
    "--connections",
    type=_COUNT,
    help="How many more sockets are open, and mostly idle. A proxy has two for each client.",
)
@click.option(
    "--patched/--unpatched",
    default=None,
    help="Without the TCP patch, buffers stop at 32 MiB.  [default: as the running kernel is; "
    "patched for another]",
)
@click.option(
    "--accept-stalls",
    is_flag=True,
    help="Go beyond 32 MiB without the patch, and write a waiver that states the risk.",
)
@click.option(
    "--own-buffers",
    is_flag=True,
    help="Also raise rmem_max and wmem_max, for programs that set their own buffers.",
)
@click.option(
    "--overhead",
    type=click.Choice(["2", "4", "8"]),
    help="Bytes of buffer for each byte of window.  [default: 4 before Linux 6.6, then 2]",
)
@ram_option
@kernel_option
@json_option
def size(
    rtt: float | None,
    rate: float | None,
    flows: int | None,
    connections: int | None,
    patched: bool | None,
    accept_stalls: bool,
    own_buffers: bool,
    overhead: str | None,
    ram: int | None,
    kernel: str | None,
    as_json: bool,
) -> None:
    """Print a file for a path, for many connections, or for both, with the arithmetic."""
    if not (rtt and rate) and (rtt or rate or flows or own_buffers or overhead or not connections):
        raise click.UsageError("Give both --rtt and --rate, or --connections alone, or all three.")
    running = Target(None, kernel, ram).for_files().is_running
    wanted = (facts.LIMIT, *map(names.to_path, (*buffers.KEYS, *connection_limits.KEYS)))
    present = live.read_all(wanted) if running else {}
    if patched is None:
        patched = facts.LIMIT in present if running else not accept_stalls
    need = Need(
        rtt or 0,
        rate or 0,
        (flows or 1) if rate else 0,
        ram or total_ram(),
        keys.parse_version(kernel or facts.running_release()),
        overhead=int(overhead) if overhead else None,
        connections=connections or 0,
        patched=patched,
        accepts_stalls=accept_stalls,
        own_buffers=own_buffers,
        present={} if ram else present,
    )
    result = _sized(need._replace(page_size=os.sysconf("SC_PAGE_SIZE")) if running else need)
    if as_json:
        show(in_json(output.as_json(result)))
    else:
        click.echo(output.as_file(result), nl=False)
    # On a terminal the comments say it already.
    if not sys.stdout.isatty():
        for caution in output.cautions(result):
            say(caution)
    if result.needs_patch and running and facts.LIMIT not in present:
        say("These buffers need the nostall TCP patch, which the running kernel lacks.")


def _sized(need: Need) -> Sizing:
    try:
        return refusal.size(need)
    except refusal.DoesNotFitError as error:
        advice = (f"{text}:\n    {_command_with(options)}" for text, options in error.remedies)
        raise CheckFailedError("\n".join([error.cause, *advice])) from None


def _command_with(changed: Mapping[str, str]) -> str:
    """This command as it was given, but for some options."""
    context = click.get_current_context()
    texts = {**as_typed(context), **changed}
    words = ["sysctl", "size"]
    for parameter in context.command.params:
        option, value = parameter.opts[0], context.params[parameter.name or ""]
        if isinstance(value, bool):
            words += [option] if value else parameter.secondary_opts
        elif text := texts.get(option, value):
            words += [option, " ".join(str(text).split())]
    return advice.nostall(*words)

# SPDX-License-Identifier: GPL-2.0-only
"""The options of `nostall bench tcp` and `reader`, and the settings that they give."""

from dataclasses import replace
from typing import Any

import click

from nostall import units
from nostall.errors import NostallError
from nostall.ranges import FiniteRange
from nostall_bench.tcp.events import settings as events
from nostall_bench.tcp.rows import MIB, ROWS, SUITES, Row
from nostall_bench.tcp.settings import (
    COLUMNS,
    DAEMON_PORT,
    DEFAULT_LIMIT,
    CalibrationSettings,
    PathSettings,
    TcpSettings,
)

SECONDS = click.IntRange(1, 600)


def _budget_ns(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        budget = round(units.seconds(text) * 10**9)
    except NostallError:
        raise click.BadParameter(f"{text!r} is not a time: write it as 1ms or 500us.") from None
    if not 10**4 <= budget <= 10**9:
        raise click.BadParameter("give a time from 10us to 1s.")
    return budget


_ROWS_OF = {
    **{suite: [row.name for row in rows] for suite, rows in SUITES.items()},
    events.SUITE: list(events.ROWS),
}


@click.command(
    epilog="\n\n".join(f"{suite}: {', '.join(names)}" for suite, names in _ROWS_OF.items())
)
@click.option(
    "--suite",
    "suites",
    type=click.Choice(list(_ROWS_OF)),
    multiple=True,
    help="Its rows, listed below.",
)
@click.option(
    "--row",
    "rows",
    type=click.Choice([*ROWS, *events.ROWS]),
    multiple=True,
    metavar="NAME",
    help="One row.",
)
@click.option(
    "--column", "columns", type=click.Choice(COLUMNS), multiple=True, help="[default: all]"
)
@click.option(
    "--limit", type=click.IntRange(1, 2**31 - 1), help=f"In bytes.  [default: {DEFAULT_LIMIT}]"
)
@click.option("--buffer-mib", type=click.IntRange(1, 1024), help="Largest receive buffer.")
@click.option("--rtt-ms", type=FiniteRange(0, 2000), help="Round-trip time.")
@click.option("--rate-mbit", type=click.IntRange(1, 100_000), help="Link rate in Mb/s.")
@click.option("--fast-seconds", type=SECONDS, help="How long the reader reads flat out.")
@click.option("--slow-seconds", type=SECONDS, help="How long it then reads slowly.")
@click.option("--slow-percent", type=FiniteRange(0, 100), help="Slow rate, of its best second.")
@click.option("--cycles", type=click.IntRange(1, 100), help="How many fast and slow phases.")
@click.option("--repeats", type=click.IntRange(1, 100), help="Runs of each row and column.")
@click.option(
    "--real-cpu",
    is_flag=True,
    help="Time the scripted events on this machine's own CPU, in User-Mode Linux. Needs no root.",
)
@click.option(
    "--calibrate",
    metavar="TIME",
    callback=_budget_ns,
    help="Run no rows: find the largest limit whose stalls stay within TIME, such as 1ms.",
)
def tcp(
    suites: tuple[str, ...],
    rows: tuple[str, ...],
    columns: tuple[str, ...],
    limit: int | None,
    buffer_mib: int | None,
    real_cpu: bool,
    calibrate: int | None,
    **changes: Any,
) -> TcpSettings | CalibrationSettings | events.EventSettings:
    """Overflow receive buffers, and time the stalls.

    The columns are off (limit off), skip (drop instead, Cloudflare's method) and ours (limit on).
    A row's name ends in its buffer, in MiB.

    --suite, --row and --column can be repeated. With no row chosen, it runs the suites natural and
    matrix. The options from --buffer-mib to --repeats change every chosen row. Given an --out that
    exists, it runs only what the file lacks.

    The suite events times losses, resets and closes under a large window. It runs by itself, with
    no column skip, takes only --limit, --repeats and --real-cpu, and replaces its --out.
    """
    changes["buffer_bytes"] = buffer_mib and buffer_mib * MIB
    changes = {name: value for name, value in changes.items() if value is not None}
    if calibrate:
        if suites or rows or columns or limit or changes or real_cpu:
            raise click.UsageError("--calibrate chooses its own rows and limits: leave those out.")
        return CalibrationSettings(calibrate)
    if not suites and not rows:
        suites = ("natural", "matrix")
    names = dict.fromkeys([*(name for suite in suites for name in _ROWS_OF[suite]), *rows])
    if real_cpu:
        if set(suites) - {events.SUITE} or set(rows) - set(events.REAL_CPU_ROWS):
            raise click.UsageError(
                "--real-cpu runs the scripted events, up to 128 MiB: "
                f"give --suite {events.SUITE}, or rows from {', '.join(events.REAL_CPU_ROWS)}."
            )
        names = dict.fromkeys(name for name in names if name in events.REAL_CPU_ROWS)
        changes.setdefault("repeats", events.REAL_CPU_REPEATS)
    if names.keys() & events.ROWS.keys():
        return _events(list(names), columns, limit or DEFAULT_LIMIT, changes, real_cpu)
    return TcpSettings.for_rows(
        [_changed(ROWS[name], changes) for name in names],
        list(dict.fromkeys(columns or COLUMNS)),
        limit or DEFAULT_LIMIT,
    )


def _events(
    rows: list[str], columns: tuple[str, ...], limit: int, changes: dict[str, Any], real_cpu: bool
) -> events.EventSettings:
    if set(rows) - set(events.ROWS):
        raise click.UsageError("the suite events has a result of its own: run it by itself.")
    if set(changes) - {"repeats"} or set(columns) - set(events.COLUMNS):
        raise click.UsageError(
            "the suite events has fixed paths, and no column skip: "
            "leave out all that changes it but --limit and --repeats."
        )
    chosen = list(dict.fromkeys(columns or events.COLUMNS))
    return events.EventSettings.for_rows(rows, chosen, limit, changes.get("repeats", 1), real_cpu)


def _changed(row: Row, changes: dict[str, Any]) -> Row:
    """A row that is not the listed one must not bear its name."""
    differing = [f"{key}={new}" for key, new in changes.items() if new != getattr(row, key)]
    return replace(row, name=" ".join([row.name, *differing]), **changes)


# The daemon has these two as well.
port = click.option("--port", type=click.IntRange(0, 65535), default=DAEMON_PORT, show_default=True)
flows = click.option(
    "--flows",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Connections: the same for the daemon and the reader.",
)


@click.command(context_settings={"show_default": True})
@click.argument("address")
@port
@flows
@click.option("--fast-seconds", type=SECONDS, default=PathSettings.fast_seconds)
@click.option("--slow-seconds", type=SECONDS, default=PathSettings.slow_seconds)
@click.option("--slow-percent", type=FiniteRange(0, 100), default=PathSettings.slow_percent)
@click.option("--cycles", type=click.IntRange(1, 100), default=PathSettings.cycles)
def reader(**given: Any) -> PathSettings:
    """Read from the daemon at ADDRESS, fast and slow by turns, with this host's own sysctls.

    It changes nothing. As root, with bpftrace, it also times the stalls.
    """
    return PathSettings(**given)

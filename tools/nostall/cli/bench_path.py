# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench daemon and reader"""

from pathlib import Path
from typing import Any

import click

from nostall.cli import options
from nostall.cli.bench_common import SECONDS, result_options
from nostall.errors import NostallError
from nostall.progress import say
from nostall_bench import result
from nostall_bench.net import daemon as sender
from nostall_bench.report import terminal, views
from nostall_bench.run import measuring
from nostall_bench.tcp.settings import DAEMON_PORT, PathSettings

port = click.option("--port", type=click.IntRange(0, 65535), default=DAEMON_PORT, show_default=True)
flows = click.option(
    "--flows",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Connections: the same for the daemon and the reader.",
)


@click.command()
@click.option("--address", default="127.0.0.1", show_default=True, help="Where to listen.")
@port
@flows
@click.option(
    "--seconds",
    type=click.IntRange(1, 86400),
    default=600,
    show_default=True,
    help="Stop after this long.",
)
def daemon(address: str, port: int, flows: int, seconds: int) -> None:
    """Send without end to one reader, on this or another host, and then exit.

    It serves whoever connects first, at full speed: let only the reader's host reach the port.
    """
    if not address.strip():
        raise NostallError("--address is empty: name one, or 0.0.0.0 for all")
    try:
        listener = sender.listen(address, port)
    except (OSError, TypeError, UnicodeError) as error:
        raise NostallError(
            f"cannot listen on {address!r} port {port} ({error}): "
            "give an --address of this host and a free --port"
        ) from None
    say(f"Listening on {address} port {listener.getsockname()[1]} for at most {seconds} s")
    sender.serve(listener, flows, seconds)


@click.command(context_settings={"show_default": True})
@click.argument("address")
@port
@flows
@click.option("--fast-seconds", type=SECONDS, default=PathSettings.fast_seconds)
@click.option("--slow-seconds", type=SECONDS, default=PathSettings.slow_seconds)
@click.option("--slow-percent", type=options.FiniteRange(0, 100), default=PathSettings.slow_percent)
@click.option("--cycles", type=click.IntRange(1, 100), default=PathSettings.cycles)
@result_options
def reader(out: Path | None, label: str, **given: Any) -> None:
    """Read from the daemon at ADDRESS, fast and slow by turns, with this host's own sysctls.

    It changes nothing. As root, with bpftrace, it also times the stalls.
    """
    path = result.prepare_path(out or result.default_path(PathSettings.harness))
    measured = measuring.measure(PathSettings(**given))
    measured["environment"] |= {"label": label} if label else {}
    result.save(measured, path)
    terminal.show(views.load(path))

# SPDX-License-Identifier: GPL-2.0-only
"""nostall bench daemon"""

import click

from nostall.errors import NostallError
from nostall.progress import say
from nostall_bench.net import daemon as sender
from nostall_bench.tcp.command import flows, port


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

# SPDX-License-Identifier: GPL-2.0-only
"""What `flows` and `doctor` cost on a host with many sockets.

nostall vm run --clock instructions -- python -m nostall_bench.flows.scale
"""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path

import click

from nostall import process
from nostall.errors import NostallError
from nostall.lab.vm.initramfs import inside_lab

NOSTALL = str(Path(sys.executable).with_name("nostall"))
CONNECTIONS_PER_LISTENER = 2500


def connect(stack: contextlib.ExitStack, count: int) -> None:
    """Each has a byte waiting, so that none can be passed over as idle."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(count):
            client = stack.enter_context(socket.socket())
            client.connect(server.getsockname())
            stack.enter_context(server.accept()[0])
            client.send(b"?")


def measure(command: str, sockets: int) -> str:
    # GNU time, since a child that Python forks begins with Python's own peak memory.
    started = time.monotonic()
    timed = ["time", "--quiet", "--format=%M", NOSTALL, command, "--json"]
    done = subprocess.run(timed, capture_output=True, text=True)
    seconds = time.monotonic() - started
    if done.returncode > 1:
        raise NostallError(f"`nostall {command}` failed: {done.stderr}")
    seen = json.loads(done.stdout)
    if seen.get("connections", sockets) != sockets or bool(seen["flows"]) != bool(sockets):
        raise NostallError(f"`nostall {command}` did not see the {sockets} sockets")
    return (
        f"{command}, {sockets:,} sockets: {seconds:.2f} s, of which "
        f"{seconds - seen['seconds']:.2f} s beyond its sampling; {int(done.stderr) / 1024:.0f} MiB"
    )


@click.command()
@click.argument("sizes", nargs=-1, type=click.IntRange(0, 200_000), metavar="[SOCKETS]...")
def main(sizes: tuple[int, ...]) -> None:
    """Time both commands as a user runs them. The default is 0, 5,000 and 50,000 sockets."""
    if not inside_lab():
        raise click.UsageError("this fills the host with sockets: run it with `nostall vm run`")
    process.require("time")
    sizes = tuple(sorted(sizes or (0, 5000, 50_000)))
    resource.setrlimit(resource.RLIMIT_NOFILE, (sizes[-1] + 1024,) * 2)
    process.run("ip", "link", "set", "lo", "up")
    click.echo(f"Linux {os.uname().release}")
    for command in ("flows", "doctor"):
        measure(command, 0)  # the guest reads its files from the host only once
    made = 0
    with contextlib.ExitStack() as stack:
        for size in sizes:
            while batch := min(size // 2 - made, CONNECTIONS_PER_LISTENER):
                connect(stack, batch)
                made += batch
            for command in ("flows", "doctor"):
                click.echo(measure(command, 2 * made))
        os._exit(0)  # closing them one by one takes as long as all the rest


if __name__ == "__main__":
    main()

# SPDX-License-Identifier: GPL-2.0-only
"""What `flows` and `doctor` cost on a host with many sockets.

nostall vm run --clock instructions -- python -m nostall_bench.flows.scale

The CPU time bounds the time beyond sampling. On the instruction clock the total does not: a wait
for one of the host's files skips ahead to the next timer, which can be a minute away.
"""

import json
import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import click

from nostall import process
from nostall.errors import NostallError
from nostall.lab.vm.initramfs import inside_lab

NOSTALL = str(Path(sys.executable).with_name("nostall"))
SOCKETS_PER_PROCESS = 5000
SIZES = (0, 5000, 50_000)
WAIT_SECONDS = 300


def hold_sockets(ready: Connection) -> None:
    """Each connection has a byte waiting, so that none can be passed over as idle."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * SOCKETS_PER_PROCESS,) * 2)
    held = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(SOCKETS_PER_PROCESS // 2):
            client = socket.socket()
            client.connect(server.getsockname())
            held += [client, server.accept()[0]]
            client.send(b"?")
    ready.send(True)
    signal.pause()


def start_holder() -> None:
    """In a process of its own, since a command's peak memory begins at its parent's."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=hold_sockets, args=(theirs,), daemon=True).start()
    theirs.close()
    ours.recv()


def _run(*arguments: str) -> tuple[Any, float, int]:
    """Its JSON, its CPU seconds and its peak memory in KiB."""
    with subprocess.Popen([NOSTALL, *arguments, "--json"], stdout=subprocess.PIPE) as child:
        output = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise NostallError(f"`nostall {arguments[0]}` failed")
    return json.loads(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def measure(command: str, sockets: int) -> str:
    seen, cpu, kib = _run(command)
    if seen.get("connections", sockets) != sockets or bool(seen["flows"]) != bool(sockets):
        raise NostallError(f"`nostall {command}` did not see the {sockets} sockets")
    return f"{command}, {sockets:,} sockets: {cpu:.2f} s of CPU and {kib / 1024:.0f} MiB"


def measure_waiting(sockets: int) -> str:
    seen, cpu, kib = _run("doctor", "--wait", str(WAIT_SECONDS))
    if (seconds := seen["waited"]["seconds"]) < WAIT_SECONDS:
        raise NostallError(f"`nostall doctor --wait` ended early, with {seen['findings']}")
    return (
        f"doctor --wait, {sockets:,} sockets: {cpu / seconds:.2%} of a CPU over {seconds:.0f} s, "
        f"its start included, and {kib / 1024:.0f} MiB"
    )


@click.command()
def main() -> None:
    """Time both commands as a user runs them, with 0, 5,000 and 50,000 sockets."""
    if not inside_lab():
        raise click.UsageError("this fills the host with sockets: run it with `nostall vm run`")
    process.run("ip", "link", "set", "lo", "up")
    click.echo(f"Linux {os.uname().release}")
    for command in ("flows", "doctor"):
        measure(command, 0)  # the guest reads its files from the host only once
    for earlier, size in zip((0, *SIZES), SIZES, strict=False):
        for _ in range((size - earlier) // SOCKETS_PER_PROCESS):
            start_holder()
        for command in ("flows", "doctor"):
            click.echo(measure(command, size))
        if size == SIZES[1]:
            click.echo(measure_waiting(size))


if __name__ == "__main__":
    main()

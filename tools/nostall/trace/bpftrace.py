# SPDX-License-Identifier: GPL-2.0-only
"""Running a bpftrace script for the length of a `with` block."""

import contextlib
import json
import os
import platform
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, Any, TypedDict, TypeVar

from nostall import process
from nostall.errors import NostallError

Maps = dict[str, Any]
Output = TypeVar("Output")
KERNEL_BTF = Path("/sys/kernel/btf/vmlinux")


class Bucket(TypedDict):
    min_ns: int
    max_ns: int
    count: int


class TracerError(NostallError):
    """The tracer is missing, or could not attach."""


def histogram(maps: Maps, name: str) -> list[Bucket]:
    return [
        Bucket(min_ns=bucket["min"], max_ns=bucket["max"], count=bucket["count"])
        for bucket in maps.get(name, [])
        if bucket["count"] and "min" in bucket
    ]


def _read(lines: Iterator[str], maps: Maps, on_line: Callable[[str], None]) -> None:
    for record in map(json.loads, filter(str.strip, lines)):
        if record["type"] in ("hist", "map"):
            maps.update(record["data"])
        elif record["type"] == "printf":
            on_line(record["data"])


def stop(tracer: "subprocess.Popen[str]", reading: Future[Output]) -> Output:
    """Make it print its maps and exit. `reading` reads its output to the end."""
    tracer.send_signal(signal.SIGINT)
    while wait([reading], timeout=1).not_done:
        # bpftrace 0.17 acts on SIGINT only when epoll_wait() is interrupted, so it overlooks one
        # that came at another time. A second would cut its maps short. This only interrupts.
        tracer.send_signal(signal.SIGSTOP)
        tracer.send_signal(signal.SIGCONT)
    return reading.result()


def _environment() -> dict[str, str]:
    """On Linux 5.10, bpftrace 0.17 does not find the kernel's BTF by itself."""
    if platform.release().startswith("5.10.") and KERNEL_BTF.exists():
        return {"BPFTRACE_BTF": os.environ.get("BPFTRACE_BTF", str(KERNEL_BTF))}
    return {}


def _failure(status: int, log: IO[str]) -> TracerError:
    log.seek(0)
    complaints = log.read()
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
    said = f" It said:\n{complaints.rstrip()}" if complaints.strip() else ""
    return TracerError(f"bpftrace {how}. It needs root, and a kernel with BTF and kprobes.{said}")


@contextlib.contextmanager
def running(
    script: str, *arguments: int, on_line: Callable[[str], None] = lambda _: None
) -> Iterator[Maps]:
    """The script must greet from BEGIN. Its maps are filled in as it prints them, or at the end."""
    if not process.find("bpftrace"):
        raise TracerError("bpftrace is not installed")
    # Newer ones warn of much that older ones need, which would bury an error.
    command = ["bpftrace", "--no-warnings", "-f", "json", "-B", "line", "-e", script]
    command += map(str, arguments)
    with (
        tempfile.TemporaryFile("w+") as complaints,
        ThreadPoolExecutor(1) as pool,
        process.background(
            *command, env=_environment(), stdout=subprocess.PIPE, stderr=complaints
        ) as tracer,
    ):
        assert tracer.stdout
        # bpftrace relays the greeting only after it has attached every probe.
        if not any('"printf"' in line for line in tracer.stdout):
            raise _failure(tracer.wait(), complaints)
        maps: Maps = {}
        reading = pool.submit(_read, tracer.stdout, maps, on_line)
        yield maps
        stop(tracer, reading)
        if status := tracer.wait():
            raise _failure(status, complaints)

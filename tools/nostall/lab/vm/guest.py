# SPDX-License-Identifier: GPL-2.0-only
"""Booting a guest, relaying its output, and judging how it ended."""

import contextlib
import re
import selectors
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from nostall import process
from nostall.errors import CheckFailedError
from nostall.files import cache_dir, last_lines
from nostall.lab.build import Kernel
from nostall.lab.vm import accel
from nostall.lab.vm.initramfs import Job, own_file, write_initramfs
from nostall.lab.vm.machine import Boot, Machine, qemu_command
from nostall.progress import say

BOOT_SECONDS = {"kvm": 15.0, "tcg": 120.0}
DEFAULT_TIMEOUT_SECONDS = 1800
CONSOLE_LINES = 60


class GuestError(CheckFailedError):
    """The guest hung, panicked or logged a kernel report."""


@dataclass(frozen=True)
class Patience:
    boot_seconds: float
    command_seconds: float
    cancel: threading.Event


@dataclass(frozen=True)
class Ending:
    """What the guest sent on its status port. The console never decides anything."""

    messages: str
    timed_out: bool

    @property
    def booted(self) -> bool:
        return self.messages.startswith("booted\n")

    @property
    def exit_status(self) -> int | None:
        verdict = re.fullmatch(r"booted\nexit (\d+)\n", self.messages)
        return int(verdict[1]) if verdict else None

    def trouble(self, patience: Patience) -> str:
        if not self.booted and self.timed_out:
            return f"did not boot in {patience.boot_seconds:g} s"
        if not self.booted:
            return "failed to boot"
        if "kernel-report\n" in self.messages:
            return "logged a kernel warning"
        if self.timed_out:
            return f"hung: its command ran for over {patience.command_seconds:g} s"
        return "panicked or stopped before the command finished"


def run_in_guest(
    kernel: Kernel,
    machine: Machine,
    command: Sequence[str],
    *,
    stdout: BinaryIO,
    stderr: BinaryIO,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    cancel: threading.Event | None = None,
) -> int:
    """Run `command` as the guest's root, in the working directory, and return its exit status.

    Signals reach only the main thread, so a caller on another one passes `cancel`.
    """
    workdir = Path.cwd()
    # Sharing / would let the guest write the whole host.
    job = Job(command, workdir, workdir != Path("/"), kernel.modules, kernel.boot_modules)
    candidates = accel.accelerators(machine.clock)
    console = new_console_log()
    for accelerator in candidates:
        patience = Patience(BOOT_SECONDS[accelerator], timeout, cancel or threading.Event())
        ending = _boot(kernel, machine, accelerator, job, console, (stdout, stderr), patience)
        if ending.booted:
            break
        if accelerator != candidates[-1]:
            say("The guest did not boot with KVM: using emulation.")
    # A kernel that boots under neither says nothing about KVM.
    if ending.booted and accelerator != candidates[0]:
        accel.remember_kvm_failure()
    return verdict(ending, patience, console)


def verdict(ending: Ending, patience: Patience, console: Path) -> int:
    """The command's exit status. The console is kept only if there is none."""
    if ending.exit_status is None:
        raise GuestError(
            f"the guest {ending.trouble(patience)}. "
            f"The end of its console, {console}:\n{last_lines(console, CONSOLE_LINES)}"
        )
    console.unlink()
    return ending.exit_status


def new_console_log() -> Path:
    folder = cache_dir() / "consoles"
    folder.mkdir(parents=True, exist_ok=True)
    prefix = time.strftime("%Y%m%d-%H%M%S-")
    with tempfile.NamedTemporaryFile(dir=folder, prefix=prefix, suffix=".log", delete=False) as log:
        return Path(log.name)


def _boot(
    kernel: Kernel,
    machine: Machine,
    accelerator: str,
    job: Job,
    console: Path,
    output: tuple[BinaryIO, BinaryIO],
    patience: Patience,
) -> Ending:
    with tempfile.TemporaryDirectory() as scratch:
        shared = job.workdir if job.share_workdir else None
        initramfs = Path(scratch, "initramfs")
        boot = Boot(kernel.image, initramfs, console, shared, bool(kernel.boot_modules))
        facts = {"NOSTALL_LAB_CLOCK": machine.clock, "NOSTALL_LAB_ACCEL": accelerator}
        write_initramfs(initramfs, job, facts, own_file("init.sh"))
        return watch(
            lambda ports: qemu_command(machine, accelerator, boot, ports), console, output, patience
        )


def watch(
    command_line: Callable[[Mapping[str, int]], Sequence[str]],
    console: Path,
    output: tuple[BinaryIO, BinaryIO],
    patience: Patience,
) -> Ending:
    """Run a guest to its end. Its command line gets a descriptor for each of its three ports."""
    status = BytesIO()
    sinks = {"stdout": output[0], "stderr": output[1], "status": status}
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        far_ends = {}
        for name, sink in sinks.items():
            near, far_ends[name] = map(stack.enter_context, socket.socketpair())
            selector.register(near, selectors.EVENT_READ, (near, sink))
        ports = {name: far.fileno() for name, far in far_ends.items()}

        complaints = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        with process.background(
            *command_line(ports),
            pass_fds=list(ports.values()),
            stdout=complaints,
            stderr=subprocess.STDOUT,
        ):
            for far in far_ends.values():
                far.close()
            finished = _relay(selector, status, patience)
        complaints.seek(0)
        with console.open("a") as log:
            log.write(complaints.read())
    return Ending(status.getvalue().decode(errors="replace"), timed_out=not finished)


def _relay(selector: selectors.BaseSelector, status: BytesIO, patience: Patience) -> bool:
    """Copy each port to its sink until QEMU closes them all. False if a deadline came first."""
    deadline = time.monotonic() + patience.boot_seconds
    booting = True
    while selector.get_map():
        if patience.cancel.is_set():
            raise CancelledError
        if (left := deadline - time.monotonic()) <= 0:
            return False
        for key, _ in selector.select(min(left, 1)):
            port, sink = key.data
            if data := port.recv(1 << 16):
                sink.write(data)
                sink.flush()
            else:
                selector.unregister(port)
        if booting and status.tell():
            booting = False
            deadline = time.monotonic() + patience.command_seconds
    return True

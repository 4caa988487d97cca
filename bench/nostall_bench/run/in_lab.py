# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness in the lab's guest."""

import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from io import BytesIO
from typing import Any

from nostall.errors import NostallError
from nostall.lab.build import Kernel, current_kernel
from nostall.lab.user_mode import build as user_mode_build
from nostall.lab.user_mode import guest as user_mode_guest
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.measurement import environment
from nostall.proc import ram
from nostall_bench import harness
from nostall_bench.harness import Settings
from nostall_bench.records import AnyResult
from nostall_bench.run import measuring

Keep = Callable[[AnyResult], None]


class _Parts(BytesIO):
    """Takes a guest's output, and hands on each part of the result as its line ends."""

    def __init__(self, keep: Keep) -> None:
        super().__init__()
        self._keep, self._unfinished = keep, b""

    def write(self, data: Any) -> int:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            self._keep(json.loads(line))
        return len(data)


def measure(settings: Settings, series: str, flavour: str, clock: str, keep: Keep) -> None:
    kernel = current_kernel(series, flavour)
    machine = Machine.for_clock(clock)

    def label_and_keep(part: AnyResult) -> None:
        part["environment"].update({"flavour": flavour, "build": kernel.folder.name})
        keep(part)

    # The instruction clock does not see the host's load, so its guests can run side by side.
    if (split := harness.of(settings).split) and clock == "instructions":
        shares = split(settings, _guests_that_fit(machine))
        _measure_side_by_side(kernel, machine, shares, label_and_keep)
    else:
        _run(functools.partial(run_in_guest, kernel, machine), settings, label_and_keep)


def measure_in_user_mode(settings: Settings, keep: Keep) -> None:
    program = user_mode_build.current_program()

    def label_and_keep(part: AnyResult) -> None:
        # The guest's /proc/cpuinfo names no model.
        part["environment"]["cpu"] = environment.describe()["cpu"]
        part["environment"].update({"flavour": user_mode_build.FLAVOUR, "build": program.name})
        keep(part)

    _run(functools.partial(user_mode_guest.run_in_guest, program), settings, label_and_keep)


def _measure_side_by_side(
    kernel: Kernel, machine: Machine, shares: Sequence[Settings], keep: Keep
) -> None:
    cancel = threading.Event()

    def measure_share(share: Settings, cpu: int) -> None:
        _keep_to_cpu(cpu)
        _run(functools.partial(run_in_guest, kernel, machine, cancel=cancel), share, keep)

    places = zip(shares, sorted(os.sched_getaffinity(0)), strict=False)
    with ThreadPoolExecutor(max(len(shares), 1)) as pool:
        try:
            guests = [pool.submit(measure_share, *place) for place in places]
            for guest in as_completed(guests):
                guest.result()
        finally:
            cancel.set()


def _guests_that_fit(machine: Machine) -> int:
    """Use every CPU, but at most half of the memory."""
    by_memory = ram.total_ram() // (2 * machine.memory_mib << 20)
    return max(1, min(len(os.sched_getaffinity(0)), by_memory))


def _keep_to_cpu(cpu: int) -> None:
    """For this thread and its guests. QEMU's threads wake each other at every guest timer."""
    os.sched_setaffinity(0, {cpu})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _run(guest: Callable[..., int], settings: Settings, keep: Keep) -> None:
    status = guest(
        measuring.command_for(settings),
        stdout=_Parts(keep),
        stderr=sys.stderr.buffer,
        # Emulation can be many times slower than the guest's own clock.
        timeout=600 + 60 * settings.load_seconds,
    )
    if status:
        raise NostallError(f"the {settings.harness} harness failed in the guest: see above")

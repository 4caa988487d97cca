# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness in the lab's guest."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from io import BytesIO

from nostall.errors import NostallError
from nostall.kernel.build import Kernel, current_kernel
from nostall.vm.guest import run_in_guest
from nostall.vm.machine import Machine
from nostall_bench import environment, harnesses
from nostall_bench.result import Result
from nostall_bench.tcp.settings import TcpSettings


def measure(settings: harnesses.Settings, series: str, flavour: str, clock: str) -> Result:
    kernel = current_kernel(series, flavour)
    machine = Machine.for_clock(clock)
    parts = [settings]
    # The instruction clock does not see the host's load, so its guests can run side by side.
    if isinstance(settings, TcpSettings) and clock == "instructions":
        parts = [replace(settings, cases=(case,)) for case in settings.cases]

    cancel = threading.Event()
    free_cpus = sorted(os.sched_getaffinity(0))
    settle = (lambda: _keep_to_cpu(free_cpus.pop())) if len(parts) > 1 else None
    with ThreadPoolExecutor(_guests_that_fit(machine), initializer=settle) as pool:
        guests = [pool.submit(_measure_part, kernel, machine, part, cancel) for part in parts]
        try:
            for guest in as_completed(guests):
                guest.result()
        finally:
            cancel.set()
            pool.shutdown(cancel_futures=True)

    whole, *others = (guest.result() for guest in guests)
    for part in others:
        whole["runs"] += part["runs"]
        whole["skipped"] |= part["skipped"]
        whole["settings"]["cases"] += part["settings"]["cases"]
    whole["environment"] |= {"flavour": flavour, "build": kernel.folder.name}
    return whole


def _guests_that_fit(machine: Machine) -> int:
    """Use every CPU, but at most half of the memory."""
    by_memory = environment.memory_bytes() // (2 * machine.memory_mib << 20)
    return max(1, min(len(os.sched_getaffinity(0)), by_memory))


def _keep_to_cpu(cpu: int) -> None:
    """For this thread and its guests. QEMU's threads wake each other at every guest timer."""
    os.sched_setaffinity(0, {cpu})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _measure_part(
    kernel: Kernel, machine: Machine, settings: harnesses.Settings, cancel: threading.Event
) -> Result:
    output = BytesIO()
    status = run_in_guest(
        kernel,
        machine,
        harnesses.command_for(settings),
        stdout=output,
        stderr=sys.stderr.buffer,
        # Emulation can be many times slower than the guest's own clock.
        timeout=600 + 60 * settings.load_seconds,
        cancel=cancel,
    )
    if status:
        raise NostallError(f"the {settings.harness} harness failed in the guest: see above")
    result: Result = json.loads(output.getvalue())
    return result

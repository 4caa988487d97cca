# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness in the lab's guest."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, replace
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
    # The instruction clock does not see the host's load, so its guests can run side by side.
    if isinstance(settings, TcpSettings) and clock == "instructions":
        result = _measure_side_by_side(kernel, machine, settings)
    else:
        result = _measure_in_guest(kernel, machine, settings)
    result["environment"] |= {"flavour": flavour, "build": kernel.folder.name}
    return result


def _measure_side_by_side(kernel: Kernel, machine: Machine, settings: TcpSettings) -> Result:
    """Deal the cases out to several guests, and join their results."""
    count = min(_guests_that_fit(machine), len(settings.cases))
    cancel = threading.Event()

    def measure_share(number: int, cpu: int) -> Result:
        _keep_to_cpu(cpu)
        share = replace(settings, cases=settings.cases[number::count])
        return _measure_in_guest(kernel, machine, share, cancel)

    cpus = sorted(os.sched_getaffinity(0))[:count]
    with ThreadPoolExecutor(count) as pool:
        try:
            guests = [pool.submit(measure_share, *place) for place in enumerate(cpus)]
            whole, *others = [guest.result() for guest in as_completed(guests)]
        finally:
            cancel.set()

    for share in others:
        whole["runs"] += share["runs"]
        whole["skipped"] |= share["skipped"]
    whole["runs"].sort(key=lambda run: settings.cases.index(run["case"]))
    whole["settings"] = asdict(settings)
    return whole


def _guests_that_fit(machine: Machine) -> int:
    """Use every CPU, but at most half of the memory."""
    by_memory = environment.memory_bytes() // (2 * machine.memory_mib << 20)
    return max(1, min(len(os.sched_getaffinity(0)), by_memory))


def _keep_to_cpu(cpu: int) -> None:
    """For this thread and its guests. QEMU's threads wake each other at every guest timer."""
    os.sched_setaffinity(0, {cpu})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _measure_in_guest(
    kernel: Kernel,
    machine: Machine,
    settings: harnesses.Settings,
    cancel: threading.Event | None = None,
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

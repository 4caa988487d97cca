# SPDX-License-Identifier: GPL-2.0-only
"""What the CPUs do during a run: how busy they are, where, and how fast they can encrypt."""

import contextlib
import os
import re
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.trace import bpftrace
from nostall_bench.crypt.volumes import CIPHER, KEY_BITS

# One timer alone falls into step with a loop as regular as the instruction clock's.
SAMPLER = """
BEGIN { printf("sampling\\n"); }
profile:hz:2971, profile:hz:3301, profile:hz:3709 {
    if (reg("ip") >> 63) { @[ksym(reg("ip"))] = count(); } else { @user = count(); }
}
"""


def _clock_and_idle_ns() -> tuple[int, int]:
    """/proc/stat counts in hundredths of a second, so it serves only where timer_list does not."""
    cpus = os.sched_getaffinity(0)
    # A CPU adds to its idle time only when it wakes.
    try:
        for cpu in cpus:
            os.sched_setaffinity(0, {cpu})
    finally:
        os.sched_setaffinity(0, cpus)
    head, *parts = re.split(r"^cpu: (\d+)$", Path("/proc/timer_list").read_text(), flags=re.M)
    idle = sum(
        int(nanoseconds)
        for cpu, text in zip(parts[::2], parts[1::2], strict=True)
        if int(cpu) in cpus
        for nanoseconds in re.findall(r"\.(?:idle|iowait)_sleeptime *: (\d+)", text)
    )
    if "idle_sleeptime" not in "".join(parts):
        times = re.findall(r"(?m)^cpu(\d+) \d+ \d+ \d+ (\d+) (\d+)", Path("/proc/stat").read_text())
        ticks = sum(int(idle) + int(waiting) for cpu, idle, waiting in times if int(cpu) in cpus)
        idle = ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return int(re.findall(r"now at (\d+)", head)[0]), idle


@contextlib.contextmanager
def busy_cpus(milliseconds: int) -> Iterator[dict[str, object]]:
    """How many CPUs are not idle, on average, over the block's first `milliseconds`.

    That counts kernel threads and interrupts, which fio's own figure leaves out.
    """
    seen: dict[str, object] = {"busy_cpus": None}
    if not os.access("/proc/timer_list", os.R_OK):
        yield seen
        return

    def finish() -> None:
        end, idle_after = _clock_and_idle_ns()
        if idle_after:  # a kernel with a periodic tick does not keep it
            idle = (idle_after - idle_before) / (end - start)
            seen["busy_cpus"] = round(max(0, len(os.sched_getaffinity(0)) - idle), 4)

    timer = threading.Timer(milliseconds / 1000, finish)
    start, idle_before = _clock_and_idle_ns()
    timer.start()
    try:
        yield seen
        timer.join()
    finally:
        timer.cancel()


@contextlib.contextmanager
def profile() -> Iterator[dict[str, object]]:
    """Timer samples, by the kernel function that they interrupted."""
    with process.background(
        *("bpftrace", "-B", "line", "-e", SAMPLER),
        # bpftrace 0.20 renamed it, and the newest overlook the old name.
        env=dict.fromkeys(("BPFTRACE_MAP_KEYS_MAX", "BPFTRACE_MAX_MAP_KEYS"), "32768"),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as sampler:
        assert sampler.stdout
        if "sampling\n" not in sampler.stdout:
            raise NostallError("bpftrace could not sample this kernel: leave out --profile")
        samples = Counter[str]()
        yield {"profile": samples}
        with ThreadPoolExecutor(1) as pool:
            maps = bpftrace.stop(sampler, pool.submit(sampler.stdout.read))
        for name, count in re.findall(r"^@(?:\[(.*)\]|user): (\d+)$", maps, re.M):
            samples[name or "user space"] += int(count)


def cipher_speed() -> dict[str, float]:
    """One CPU's bytes a second with no disk, as `cryptsetup benchmark` finds."""
    output = process.run("cryptsetup", "benchmark", f"--cipher={CIPHER}", f"--key-size={KEY_BITS}")
    speeds = [float(mib) * (1 << 20) for mib in re.findall(r"([\d.]+) MiB/s", output)]
    if len(speeds) != 2:
        raise NostallError(f"`cryptsetup benchmark` gave no speeds: {output.strip()}")
    return dict(zip(("encrypt", "decrypt"), speeds, strict=True))

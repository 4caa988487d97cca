# SPDX-License-Identifier: GPL-2.0-only
"""Describing the machine that a measurement ran on."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from nostall.proc import ram
from nostall_bench.records import Environment


def busy_seconds() -> float:
    """Of all CPUs. Idle time is counted exactly, where user and system time are sampled."""
    up, idle = map(float, Path("/proc/uptime").read_text().split())
    return up * os.sysconf("SC_NPROCESSORS_ONLN") - idle


def describe() -> Environment:
    cpu = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "host": platform.node(),
        "kernel": platform.release(),
        "kernel_build": platform.version(),
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "memory_bytes": ram.total_ram(),
        "clock": os.environ.get("NOSTALL_LAB_CLOCK", "wall"),
        "accelerator": os.environ.get("NOSTALL_LAB_ACCEL"),
        "nostall": metadata.version("nostall"),
    }

# SPDX-License-Identifier: GPL-2.0-only
"""Describing the machine that a measurement ran on."""

from __future__ import annotations

import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from nostall.proc import ram


def busy_seconds() -> float:
    """Of all CPUs. Idle time is counted exactly, where user and system time are sampled."""
    up, idle = map(float, Path("/proc/uptime").read_text().split())
    return up * os.sysconf("SC_NPROCESSORS_ONLN") - idle


def describe() -> dict[str, Any]:
    """As a result has it: see `Environment` among the harnesses' records."""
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

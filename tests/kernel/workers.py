# SPDX-License-Identifier: GPL-2.0-only
"""Deciding the race between a test and the kernel's unbound workers."""

import contextlib
import os
from pathlib import Path

from nostall.sysctl.host import live


@contextlib.contextmanager
def worker_held_up():
    """The workers may use only this CPU, on which we then run ahead of them.

    Stay well under a second: since 6.12, a task that has starved for so long preempts us.
    """
    cpus, mask = os.sched_getaffinity(0), Path("/sys/devices/virtual/workqueue/cpumask")
    with contextlib.ExitStack() as undo:
        undo.enter_context(live.temporarily(mask, "1"))
        undo.enter_context(live.temporarily(Path("/proc/sys/kernel/sched_rt_runtime_us"), "-1"))
        undo.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {0})
        undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        yield

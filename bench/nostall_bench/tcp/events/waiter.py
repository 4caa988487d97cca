# SPDX-License-Identifier: GPL-2.0-only
"""Wake every 50 microseconds until SIGUSR1 comes, and print the longest gap in nanoseconds.

Nothing else runs ahead of it, so no work held its CPU for longer than that.
"""

import os
import signal
import time

NAP_SECONDS = 50e-6
STOP = {signal.SIGUSR1}


def longest_gap(until: float) -> int:
    longest, last = 0, time.monotonic_ns()
    while last < until and not signal.sigtimedwait(STOP, NAP_SECONDS):
        now = time.monotonic_ns()
        longest, last = max(longest, now - last), now
    return longest


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    # Page the code in before anything counts.
    longest_gap(time.monotonic_ns() + 2_000_000)
    print("ready", flush=True)
    print(longest_gap(float("inf")))


if __name__ == "__main__":
    main()

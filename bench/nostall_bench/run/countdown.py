# SPDX-License-Identifier: GPL-2.0-only
"""Saying how far a harness has got, on this machine's clock even if it runs in a guest."""

import threading
import time

from nostall.progress import say
from nostall_bench.harness import Settings
from nostall_bench.records import AnyResult


class Countdown:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._started = time.monotonic()
        self._done = 0
        self._skipped: set[str] = set()
        self._lock = threading.Lock()

    def add(self, part: AnyResult) -> None:
        with self._lock:
            self._skipped |= part["skipped"].keys()
            self._done += len(part["runs"])
            total = self._settings.planned_runs(part["environment"]["cpus"], self._skipped)
            if part["runs"] and self._done < total:
                left = (time.monotonic() - self._started) * (total / self._done - 1)
                shown = f"{left / 60:.0f} min" if left >= 100 else f"{left:.0f} s"
                say(f"{self._done} of {total} runs done, about {shown} left")

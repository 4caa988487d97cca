# SPDX-License-Identifier: GPL-2.0-only
"""Looking again and again, within a small share of a CPU, until something is found."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from nostall.doctor import examination, unexplained
from nostall.doctor.checks import CHECKS
from nostall.doctor.result import Result, Waited
from nostall.proc import counters, namespaces, pressure
from nostall.proc.records import Namespace
from nostall.sysctl.files.sources import File

LOOKING_SHARE = 0.005
GLANCING_SHARE = 0.001
LEAST_PAUSE = 1.0
_ALARMS = (*unexplained.ERRORS, "TcpExtTCPTimeouts", "TcpExtTCPRcvCollapsed")
_PRESSED = 0.2


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class _Glance:
    """What is cheap to read, and moves in most kinds of trouble."""

    def __init__(self, places: Sequence[Namespace]) -> None:
        self._at, self._errors = time.monotonic(), 0
        self._waited: dict[str, int] = {}
        for place in places:
            with contextlib.suppress(OSError), namespaces.entered(place):
                self._errors += sum(map(counters.with_ipv6().__getitem__, _ALARMS))
        with contextlib.suppress(OSError):
            self._errors += counters.backlog_drops()
        with contextlib.suppress(OSError):
            self._waited = pressure.waited_us()

    def alarms_since(self, earlier: _Glance) -> bool:
        waits = (Counter(self._waited) - Counter(earlier._waited)).values()
        pressed = max(waits, default=0) / 1e6 > _PRESSED * (self._at - earlier._at)
        return pressed or self._errors != earlier._errors


def wait(longest: float, seconds: float, waivers: File | None) -> Result:
    """Each look is paid for by the time before it. An alarm may borrow for one in advance."""
    began = time.monotonic()
    deadline, passing = began + longest, [each for each in CHECKS if not each.standing]
    readings, paid_at = None, began
    left, volume = Counter[str](), Counter[str]()
    while True:
        started, cpu = time.monotonic(), _cpu_seconds()
        looked = examination.look(seconds, waivers, readings)
        result, readings = examination.judge(looked, passing), looked.readings
        left.update(result.unexplained)
        volume.update(result.volume)
        if result.findings or time.monotonic() >= deadline:
            break
        price = (_cpu_seconds() - cpu) / LOOKING_SHARE
        paid_at = max(paid_at, started) + price
        places = [seen.namespace for seen in looked.host.scene.everywhere]
        _pause(places, paid_at - price, min(paid_at, deadline - seconds))
    waited = Waited(time.monotonic() - began, datetime.now().astimezone())
    whole = examination.judge(looked, CHECKS)._replace(waited=waited)
    return whole if result.findings else whole._replace(unexplained=left, volume=volume)


def _pause(places: Sequence[Namespace], earliest: float, latest: float) -> None:
    """Until `latest`, or until an alarm from `earliest` on."""
    time.sleep(max(min(earliest, latest) - time.monotonic(), 0))
    last = None
    while time.monotonic() < latest:
        cpu, glance = time.process_time(), _Glance(places)
        if last and glance.alarms_since(last):
            return
        last, pause = glance, max((time.process_time() - cpu) / GLANCING_SHARE, LEAST_PAUSE)
        time.sleep(max(min(pause, latest - time.monotonic()), 0))

# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's cipher drivers, from /proc."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

from nostall import process
from nostall.errors import NostallError

Driver = dict[str, str]
SELF_TEST_SECONDS = 600


def parse_drivers(text: str) -> list[Driver]:
    return [
        {
            key.strip(): value.strip()
            for key, _, value in (row.partition(":") for row in entry.splitlines())
        }
        for entry in text.strip().split("\n\n")
    ]


def registered() -> list[Driver]:
    return parse_drivers(Path("/proc/crypto").read_text())


def load_the_cpus_own() -> None:
    """As udev does at boot. A kernel with a generic xts(aes) built in never asks for it."""
    with contextlib.suppress(NostallError):  # built in, or not this CPU's
        process.run("modprobe", "aesni-intel")
    # A debug kernel's self-tests can outlast the minute that a new table waits for its cipher.
    for _ in range(SELF_TEST_SECONDS):
        if all(each.get("type") != "larval" for each in registered()):
            return
        time.sleep(1)


def likeliest(algorithm: str, drivers: list[Driver]) -> str | None:
    """The best driver of `algorithm` that somebody uses. A stock kernel does not say who."""
    used = [
        each
        for each in drivers
        if algorithm in (each.get("name"), each.get("driver")) and int(each["refcnt"]) > 1
    ]
    return max(used, key=lambda each: int(each["priority"]))["driver"] if used else None


def priority(driver: str | None, drivers: list[Driver]) -> int | None:
    return next((int(each["priority"]) for each in drivers if each.get("driver") == driver), None)


def cpu_has_aes() -> bool | None:
    """None on an architecture whose /proc/cpuinfo does not tell."""
    flags = re.search(r"^(?:flags|Features)\s*:(.*)$", Path("/proc/cpuinfo").read_text(), re.M)
    return "aes" in flags[1].split() if flags else None

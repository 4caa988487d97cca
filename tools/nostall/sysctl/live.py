# SPDX-License-Identifier: GPL-2.0-only
"""Settings of the running kernel."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def path_of(key: str) -> Path:
    return Path("/proc/sys", *key.split("."))


@contextlib.contextmanager
def temporarily(setting: Path, value: str) -> Iterator[None]:
    """Write a file in /proc/sys or /sys, and put its old value back afterwards."""
    old = setting.read_text()
    try:
        # A rejected write can still have changed the first fields of a list.
        setting.write_text(value)
        yield
    finally:
        setting.write_text(old)

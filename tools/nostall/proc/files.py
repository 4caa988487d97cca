# SPDX-License-Identifier: GPL-2.0-only
"""The small text files of /proc and /sys."""

from __future__ import annotations

import os
import re
from pathlib import Path

from nostall.text import decode

NET = Path("/proc/thread-self/net")


def page_size() -> int:
    return os.sysconf("SC_PAGE_SIZE")


def text_of(file: Path) -> str:
    """Empty on a kernel without the feature, and for what has gone."""
    try:
        return decode(file.read_bytes())
    except OSError:
        return ""


def named_numbers(text: str) -> dict[str, int]:
    """Lines of a name and a number, as in /proc/vmstat."""
    return {name: int(count) for name, count in re.findall(r"(?m)^(\S+)\s+(\d+)$", text)}


def numbers(key: str) -> tuple[int, ...]:
    """A sysctl's fields."""
    return tuple(map(int, sysctl(key).split()))


def number(key: str) -> int | None:
    """None if this kernel, or this namespace, has no such sysctl."""
    try:
        return numbers(key)[0]
    except FileNotFoundError:
        return None


def sysctl(key: str) -> str:
    return Path("/proc/sys", *key.split(".")).read_text().strip()

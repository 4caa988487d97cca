# SPDX-License-Identifier: GPL-2.0-only
"""Settings of the running kernel."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nostall import hiding
from nostall.sysctl import keys
from nostall.sysctl.keys import names, values
from nostall.text import decode, encode

PROC_SYS = "/proc/sys"
# The kernel allocates as much as a read asks for, and gives most values in one read only.
_READ_SIZES = (1 << 9, 1 << 18)


def path_of(key: str) -> Path:
    return Path(PROC_SYS, names.to_path(key))


def read(path: str) -> str:
    """A key's value, with its fields joined by one space."""
    descriptor = os.open(f"{PROC_SYS}/{path}", os.O_RDONLY)
    try:
        for size in _READ_SIZES:
            if len(content := os.pread(descriptor, size, 0)) < size // 2:
                break
    finally:
        os.close(descriptor)
    return values.normalised(keys.lookup(path), decode(content).removesuffix("\n"))


def read_all(paths: Iterable[str]) -> dict[str, str | None]:
    """Those of the keys that exist. A value is None if it cannot or must not be read."""
    found: dict[str, str | None] = {}
    for path in paths:
        if ".." in path.split("/") or not os.access(f"{PROC_SYS}/{path}", os.F_OK):
            continue
        found[path] = None
        key = keys.lookup(path)
        # Reading an action, such as vm.stat_refresh, can perform it.
        if not hiding.names_a_secret(path) and not (key and key.type == "action"):
            with contextlib.suppress(OSError):
                found[path] = read(path)
    return found


def write(path: str, value: str) -> None:
    descriptor = os.open(f"{PROC_SYS}/{path}", os.O_WRONLY)
    try:
        os.write(descriptor, encode(value) + b"\n")
    finally:
        os.close(descriptor)


def is_writable(path: str) -> bool:
    """Whether root could write the key, whoever asks."""
    file = Path(PROC_SYS, path)
    return file.is_file() and bool(file.stat().st_mode & 0o200)


def listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(entry.name for entry in Path(PROC_SYS, folder).iterdir())
    except OSError:
        return frozenset()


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

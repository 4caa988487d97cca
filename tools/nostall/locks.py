# SPDX-License-Identifier: GPL-2.0-only
"""Keeping two of our processes out of each other's way."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def held(path: Path, when_busy: Callable[[], None], *, inherited: bool = False) -> Iterator[None]:
    """Lock a folder, or a file that is made if need be. A kill releases the lock.

    `when_busy` says that we wait, or raises so that we do not. An `inherited` lock also lasts
    as long as any child that was started with its descriptors open.
    """
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            when_busy()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.set_inheritable(descriptor, inherited)
        yield
    finally:
        os.close(descriptor)

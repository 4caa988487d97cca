# SPDX-License-Identifier: GPL-2.0-only
"""Our own files: where the cache lives, and how they are written. For a user's, see paths."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from nostall import resources


def data_dir() -> Path:
    """`resources.shipped`, for a program that needs it on disk."""
    return resources.on_disk(resources.shipped())


def cache_dir() -> Path:
    if chosen := os.environ.get("NOSTALL_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "nostall"


def write_atomically(path: Path, content: bytes, *, like: os.stat_result | None = None) -> None:
    """Readers, and the next run after a kill, see the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Nobody can guess this name, and it fits however long the file's own is.
    partial = path.with_name(f".nostall.{os.urandom(8).hex()}.partial")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(partial, flags, 0o600 if like else 0o666), "wb") as file:
            if like:
                copy_owner_and_mode(like, file.fileno())
            file.write(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_owner_and_mode(original: os.stat_result, descriptor: int) -> None:
    """Only where they differ: some file systems refuse to set even what they show."""
    present = os.fstat(descriptor)
    if (present.st_uid, present.st_gid) != (original.st_uid, original.st_gid):
        os.fchown(descriptor, original.st_uid, original.st_gid)
    if present.st_mode != original.st_mode:
        os.fchmod(descriptor, stat.S_IMODE(original.st_mode))


def write_if_changed(path: Path, content: bytes) -> None:
    """Leave an unchanged file's time alone, so that make does not rebuild from it."""
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)


def last_lines(path: Path, count: int) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-count:])

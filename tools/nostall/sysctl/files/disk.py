# SPDX-License-Identifier: GPL-2.0-only
"""Replacing a file so that a kill or a power cut leaves the old one or the new one."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import NamedTuple

from nostall.sysctl.files.root import Root


class Entry(NamedTuple):
    """A file or a link, with all that is needed to make it again."""

    content: bytes = b""
    link: str | None = None
    mode: int = 0o644
    owner: tuple[int, int] | None = None


def read(file: Path) -> Entry | None:
    try:
        status = file.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return Entry(link=str(file.readlink()))
    owner = (status.st_uid, status.st_gid)
    return Entry(Root().read(str(file.absolute())), None, stat.S_IMODE(status.st_mode), owner)


def write(file: Path, entry: Entry | None) -> None:
    """Make `file` the entry, or remove it. The caller holds the lock."""
    # A fixed name, so that the next run removes what a killed one left. No loader reads it.
    partial = file.with_name(".nostall-partial")
    if os.path.lexists(partial):
        partial.unlink()
    if entry == read(file):
        return
    try:
        if entry is None:
            file.unlink()
        else:
            _create(partial, entry)
            partial.replace(file)
    finally:
        if os.path.lexists(partial):
            partial.unlink()
    sync_folder(file.parent)


def _create(file: Path, entry: Entry) -> None:
    if entry.link is not None:
        file.symlink_to(entry.link)
        return
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as opened:
        opened.write(entry.content)
        opened.flush()
        if entry.owner:
            os.fchown(opened.fileno(), *entry.owner)
        os.fchmod(opened.fileno(), entry.mode)
        os.fsync(opened.fileno())


def make_folders(folder: Path, mode: int = 0o755) -> None:
    if not folder.is_dir():
        make_folders(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        folder.chmod(mode)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

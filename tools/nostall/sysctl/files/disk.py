# SPDX-License-Identifier: GPL-2.0-only
"""Replacing a file so that a kill or a power cut leaves the old one or the new one."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import NamedTuple

from nostall import files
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
    # No loader reads a file of this name.
    with files.beside(file, ".nostall-partial") as partial:
        if entry == read(file):
            return
        if entry is None:
            file.unlink()
        elif entry.link is not None:
            partial.symlink_to(entry.link)
            partial.replace(file)
        else:
            attributes = None if file.is_symlink() else files.metadata_of(file).attributes
            metadata = files.Metadata(entry.mode, entry.owner, attributes)
            files.create(partial, entry.content, metadata, durable=True)
            partial.replace(file)
    sync_folder(file.parent)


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

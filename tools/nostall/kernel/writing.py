# SPDX-License-Identifier: GPL-2.0-only
"""Changing several files of a tree: all of them or none, and nothing outside it."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Mapping
from pathlib import Path

from nostall import files
from nostall.errors import NostallError
from nostall.kernel.patchset import is_script
from nostall.text import decode

SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def destination(tree: Path, name: str) -> Path:
    """Where a file's new content goes. A link that leaves the tree is replaced, not followed."""
    top, path = Path(os.path.realpath(tree)), tree / name
    folder, target = Path(os.path.realpath(path.parent)), Path(os.path.realpath(path))
    if not folder.is_relative_to(top):
        raise NostallError(
            f"{path.parent} leads out of the tree, to {folder}, so the tree is unchanged: "
            "put a copy of that folder in the link's place"
        )
    return target if target.is_relative_to(top) else folder / path.name


def write_all(contents: Mapping[Path, bytes | None]) -> None:
    """None removes a file. Each is written beside the old one first, so only renames remain."""
    with contextlib.ExitStack() as tidy:
        try:
            ready = {file: _prepare(file, content, tidy) for file, content in contents.items()}
        except OSError as error:
            raise NostallError(
                f"cannot write {error.filename or 'in the tree'} ({error.strerror}), so the tree "
                "is unchanged: make it writable, or patch a copy"
            ) from None
        tidy.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, SIGNALS)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for file, beside in ready.items():
            beside.replace(file)
            if contents[file] is None:
                file.unlink()
                with contextlib.suppress(OSError):
                    os.removedirs(file.parent)


def _prepare(file: Path, content: bytes | None, tidy: contextlib.ExitStack) -> Path:
    """A removal gets an empty file, which proves that its folder is writable."""
    for folder in reversed([each for each in file.parents if not each.exists()]):
        folder.mkdir()
        tidy.callback(_remove_if_empty, folder)
        if owner := _owner_like(folder.parent):
            os.chown(folder, *owner)
    beside = tidy.enter_context(files.beside(file, f".{file.name}.nostall"))
    owner = _owner_like(file if file.exists() else file.parent)
    files.create(beside, content or b"", files.metadata_of(file)._replace(owner=owner))
    if not file.exists() and is_script(decode(content or b"")):
        mode = beside.stat().st_mode
        beside.chmod(mode | (mode & 0o444) >> 2)
    return beside


def _owner_like(model: Path) -> tuple[int, int] | None:
    """Only root can give a file away."""
    return (model.lstat().st_uid, model.lstat().st_gid) if os.geteuid() == 0 else None


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()

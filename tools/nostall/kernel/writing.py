# SPDX-License-Identifier: GPL-2.0-only
"""Changing several files of a tree: all of them or none, and nothing outside it."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path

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
        tidy.callback(_remove, folder)
        _own_like(folder, folder.parent)
    beside = file.with_name(f".{file.name}.nostall")
    beside.unlink(missing_ok=True)
    tidy.callback(_remove, beside)
    beside.write_bytes(content or b"")
    if file.exists():
        shutil.copymode(file, beside)
    elif is_script(decode(content or b"")):
        mode = beside.stat().st_mode
        beside.chmod(mode | (mode & 0o444) >> 2)
    _own_like(beside, file if file.exists() else file.parent)
    return beside


def _own_like(path: Path, model: Path) -> None:
    if os.geteuid() == 0:
        os.chown(path, model.lstat().st_uid, model.lstat().st_gid)


def _remove(path: Path) -> None:
    """A file that was renamed is gone, and a folder that it went to is not empty."""
    with contextlib.suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()

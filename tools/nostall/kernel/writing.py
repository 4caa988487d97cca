# SPDX-License-Identifier: GPL-2.0-only
"""Changing several files of a tree: all of them or none, and nothing outside it."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from nostall import files
from nostall.errors import NostallError
from nostall.kernel.patchset import is_script
from nostall.text import decode, encode

Name = TypeVar("Name", str, Path)
Content = TypeVar("Content")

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


def differences(
    present: Mapping[Name, Content], wanted: Mapping[Name, Content]
) -> dict[Name, Content | None]:
    """What to write, in the order of the names. None is for a file that must go."""
    names = sorted(present.keys() | wanted.keys())
    return {name: wanted.get(name) for name in names if present.get(name) != wanted.get(name)}


def contents_of(tree: Path, texts: Mapping[str, str | None]) -> dict[Path, bytes | None]:
    return {
        destination(tree, name): None if text is None else encode(text)
        for name, text in texts.items()
    }


def write_all(contents: Mapping[Path, bytes | None]) -> None:
    """None removes a file. Each is written beside the old one first, so only renames remain."""
    with contextlib.ExitStack() as tidy:
        with unchanged_on_failure():
            ready = {file: _prepare(file, content, tidy) for file, content in contents.items()}
        tidy.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, SIGNALS)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for file, beside in ready.items():
            if contents[file] is None:
                beside.unlink()
                file.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    os.removedirs(file.parent)
            else:
                beside.replace(file)


@contextlib.contextmanager
def unchanged_on_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NostallError(
            f"cannot write {error.filename or 'in the tree'} ({error.strerror}), so the tree "
            "is unchanged: make it writable, or patch a copy"
        ) from None


def tidy_after_kill(tree: Path, names: Iterable[str]) -> None:
    """Remove what `write_all` had prepared for these files."""
    for file in (destination(tree, name) for name in names):
        file.with_name(_beside_name(file)).unlink(missing_ok=True)
        for folder in file.parents:
            if folder.is_relative_to(os.path.realpath(tree)):
                _remove_if_empty(folder)


def _beside_name(file: Path) -> str:
    return f".{file.name}.nostall"


def _prepare(file: Path, content: bytes | None, tidy: contextlib.ExitStack) -> Path:
    """A removal gets an empty file, which proves that its folder is writable."""
    for folder in reversed([each for each in file.parents if not each.exists()]):
        folder.mkdir()
        tidy.callback(_remove_if_empty, folder)
        if owner := _owner_like(folder.parent):
            os.chown(folder, *owner)
    beside = tidy.enter_context(files.beside(file, _beside_name(file)))
    owner = _owner_like(file if file.exists() else file.parent)
    files.create(
        beside, content or b"", files.metadata_of(file)._replace(owner=owner), durable=True
    )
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

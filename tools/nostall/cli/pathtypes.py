# SPDX-License-Identifier: GPL-2.0-only
"""The type of every argument that is a path. Read and write the values with nostall.paths."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from nostall import paths
from nostall.paths import PathError


class UserPath(click.ParamType):
    def __init__(self, name: str, accept: Callable[[str], Path]) -> None:
        self.name = name
        self._accept = accept

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        # Path("") is the working directory, and an empty word is most often an unset variable.
        if value == "":
            self.fail("the path '' is empty: name one.", param, ctx)
        try:
            return self._accept(os.fspath(value))
        except PathError as error:
            remedy = f": change {param.opts[0]}" if isinstance(param, click.Option) else ""
            self.fail(f"{error.cause}{remedy}.", param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="dir" if self.name == "directory" else "file")]


def _input(text: str) -> Path:
    if (path := paths.given(text)) != paths.STANDARD:
        with paths.explained("read", path):
            path.stat()
        if path.is_dir():
            raise PathError("read", path, "it is a folder")
    return path


def _output(text: str) -> Path:
    path = paths.given(text)
    if text.endswith("/"):
        raise PathError("write", path, "its last slash makes it a folder")
    paths.check_writable(path)
    return path


def _existing(text: str) -> Path:
    with paths.explained("use", path := Path(text)):
        path.stat()
        if not (path.is_file() or path.is_dir()):
            # A tarball is read more than once.
            raise PathError("use", path, "it must be on disk, and is a pipe or a device")
        if not os.access(path, os.R_OK):
            raise PathError("use", path, "you have no permission to read it")
        return path.resolve()


def _folder(text: str) -> Path:
    if not (path := _existing(text)).is_dir():
        raise PathError("use", Path(text), "it is not a folder")
    return path


def _folder_or_new(text: str) -> Path:
    with paths.explained("use", path := Path(text)), contextlib.suppress(FileNotFoundError):
        path.stat()
        return _folder(text)
    paths.check_writable(path)
    return path.resolve()


# These two stay as the user wrote them, and can be `-`, a pipe or a device.
INPUT = UserPath("file", _input)
OUTPUT = UserPath("file", _output)
# These are made absolute, with their links followed.
EXISTING = UserPath("path", _existing)
FOLDER = UserPath("directory", _folder)
FOLDER_OR_NEW = UserPath("directory", _folder_or_new)

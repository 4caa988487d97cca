# SPDX-License-Identifier: GPL-2.0-only
"""The data that comes with the code, in a checkout, an installation or a zip.

Call these when the data is needed, never at import.
"""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    if sys.version_info >= (3, 11):
        from importlib.resources.abc import Traversable as Traversable
    else:
        from importlib.abc import Traversable as Traversable


@functools.cache
def _top_folder(package: str, _process: int) -> Traversable:
    """Each `files` reads a zip's whole index. A forked process must not share the open file."""
    return files(package)


def _folder(package: str) -> Traversable:
    top, *below = package.split(".")
    return functools.reduce(
        lambda folder, name: folder / name, below, _top_folder(top, os.getpid())
    )


def packaged(package: str, name: str) -> Traversable:
    """A file or folder beside a package's code: `packaged("nostall.trace", "crypt.bt")`."""
    return _folder(package) / name


def contents(package: str) -> list[Traversable]:
    return list(_folder(package).iterdir())


def text(package: str, name: str) -> str:
    return packaged(package, name).read_bytes().decode()


def shipped() -> Traversable:
    """The folder with patches/, modules/, sysctl.d/ and Kconfig.fragment."""
    installed = packaged("nostall", "data")
    return installed if installed.is_dir() else on_disk(_folder("nostall")).resolve().parents[1]


def on_disk(resource: Traversable) -> Path:
    """A path for another program. What is in a zip is copied out, until this process ends."""
    if isinstance(resource, Path):
        return resource
    scratch = Path(tempfile.mkdtemp(prefix="nostall-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return _copy(resource, scratch / resource.name)


def _copy(resource: Traversable, copy: Path) -> Path:
    # importlib's as_file() takes a folder only from Python 3.12.
    if resource.is_dir():
        copy.mkdir()
        for entry in resource.iterdir():
            _copy(entry, copy / entry.name)
    else:
        copy.write_bytes(resource.read_bytes())
    return copy

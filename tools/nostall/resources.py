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
from typing import TYPE_CHECKING, Any, cast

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


def files_below(folder: Traversable) -> dict[str, bytes]:
    """By their paths from `folder`."""
    if isinstance(folder, Path):
        found = (path for path in folder.rglob("*") if not path.is_dir())
        return {str(path.relative_to(folder)): path.read_bytes() for path in found}
    # Each `iterdir` in a zip would go through its whole index.
    root, at = cast(Any, folder).root, cast(Any, folder).at
    names = (name for name in root.namelist() if name.startswith(at) and name[-1] != "/")
    return {name.removeprefix(at): root.read(name) for name in names}


def on_disk(resource: Traversable) -> Path:
    """A path for another program. What is in a zip is copied out, until this process ends."""
    if isinstance(resource, Path):
        return resource
    copy = Path(tempfile.mkdtemp(prefix="nostall-"), resource.name)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    # importlib's as_file() takes a folder only from Python 3.12.
    inside = files_below(resource) if resource.is_dir() else {"": resource.read_bytes()}
    for name, content in inside.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(content)
    return copy

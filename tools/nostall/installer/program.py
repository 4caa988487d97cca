# SPDX-License-Identifier: GPL-2.0-only
"""A copy of nostall for dpkg's scripts: root never runs a clone that may move or be edited."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nostall import resources

if TYPE_CHECKING:
    from nostall.resources import Traversable

_PACKAGES = ("nostall", "nostall.kernel", "nostall.installer", "nostall.installer.boot")


def _below(entry: Traversable, name: str) -> Iterator[tuple[str, bytes]]:
    if entry.is_file():
        yield name, entry.read_bytes()
    else:
        for child in entry.iterdir():
            yield from _below(child, f"{name}/{child.name}")


def archive(module: str, *, patches: bool) -> bytes:
    """It runs the module's `main`, and needs only the standard library."""
    files = {"__main__.py": f"from {module} import main\n\nmain()\n".encode()}
    for package in _PACKAGES:
        for entry in resources.contents(package):
            if entry.name.endswith(".py"):
                files[f"{package.replace('.', '/')}/{entry.name}"] = entry.read_bytes()
    for name in ("series.toml", "source", "retired") if patches else ():
        files.update(_below(resources.shipped() / "patches" / name, f"nostall/data/patches/{name}"))
    content = io.BytesIO()
    content.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(content, "w") as zipped:
        for name in sorted(files):
            zipped.writestr(zipfile.ZipInfo(name), files[name])
    return content.getvalue()

# SPDX-License-Identifier: GPL-2.0-only
"""The hooks' own copy of nostall, so that root never runs a clone that may move or be edited."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nostall import resources

if TYPE_CHECKING:
    from nostall.resources import Traversable

_MAIN = b"from nostall.installer.hook import main\n\nmain()\n"


def _below(entry: Traversable, name: str) -> Iterator[tuple[str, bytes]]:
    if entry.is_file():
        yield name, entry.read_bytes()
    else:
        for child in entry.iterdir():
            yield from _below(child, f"{name}/{child.name}")


def archive() -> bytes:
    """It needs only the standard library."""
    files = {"__main__.py": _MAIN}
    for package in ("nostall", "nostall.kernel", "nostall.installer"):
        for entry in resources.contents(package):
            if entry.name.endswith(".py"):
                files[f"{package.replace('.', '/')}/{entry.name}"] = entry.read_bytes()
    for name in ("series.toml", "source", "retired"):
        files.update(_below(resources.shipped() / "patches" / name, f"nostall/data/patches/{name}"))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name in sorted(files):
            zipped.writestr(zipfile.ZipInfo(name), files[name])
    return content.getvalue()

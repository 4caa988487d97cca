# SPDX-License-Identifier: GPL-2.0-only
"""The difference between two states of a sysctl file, safe to show."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from nostall import hiding
from nostall.sysctl.files import syntax
from nostall.sysctl.files.disk import Entry
from nostall.text import decode, printable


def lines(path: str, old: Entry | None, new: Entry | None) -> Iterator[str]:
    if old and old.link is not None:
        yield printable(
            f"{path} is a link to {old.link}, and {'becomes a file' if new else 'goes'}."
        )
    if new and new.link is not None:
        yield printable(f"{path} becomes a link to {new.link}.")
    source, result = (path if entry else "/dev/null" for entry in (old, new))
    found = list(difflib.unified_diff(_texts(old), _texts(new), source, result, lineterm=""))
    yield from map(printable, found[:2])
    yield from (
        printable((text[0] + hiding.hide_in_file(text[1:])).expandtabs()) for text in found[2:]
    )
    if not found and all(entry.link is None for entry in (old, new) if entry):
        yield printable(f"{path}: {'written' if new else 'removed'}, with no line that differs")
    yield ""


def _texts(entry: Entry | None) -> list[str]:
    content = entry.content if entry else b""
    codec = syntax.wide_encoding(content)
    text = content.decode(codec, "replace") if codec else decode(content)
    texts = syntax.LINE_END.split(text)
    return texts if texts[-1] else texts[:-1]

# SPDX-License-Identifier: GPL-2.0-only
"""The difference between two states of a sysctl file, safe to show."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from nostall import hiding
from nostall.sysctl.files import syntax
from nostall.sysctl.files.disk import Entry
from nostall.text import printable

_NEARBY_LINES = 100


class _Nearby(difflib.SequenceMatcher):  # type: ignore[type-arg]
    """Searching all that is left for each match takes quadratic time, if many lines differ."""

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        near = super().find_longest_match(alo, min(ahi or 0, alo + _NEARBY_LINES), blo, bhi)
        close = near.size and near.b - blo < _NEARBY_LINES
        return near if close else super().find_longest_match(alo, ahi, blo, bhi)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    def span(start: int, end: int) -> str:
        return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"

    for hunk in _Nearby(None, old, new).get_grouped_opcodes():
        yield f"@@ -{span(hunk[0][1], hunk[-1][2])} +{span(hunk[0][3], hunk[-1][4])} @@"
        for kind, start, end, new_start, new_end in hunk:
            sides = {"-": old[start:end], "+": new[new_start:new_end]}
            for sign, texts in ({" ": sides["-"]} if kind == "equal" else sides).items():
                for text in texts:
                    yield printable((sign + hiding.hide_in_file(text)).expandtabs())


def lines(path: str, old: Entry | None, new: Entry | None) -> Iterator[str]:
    if old and old.link is not None:
        yield printable(
            f"{path} is a link to {old.link}, and {'becomes a file' if new else 'goes'}."
        )
    if new and new.link is not None:
        yield printable(f"{path} becomes a link to {new.link}.")
    if found := list(_hunks(_texts(old), _texts(new))):
        yield printable(f"--- {path if old else '/dev/null'}")
        yield printable(f"+++ {path if new else '/dev/null'}")
        yield from found
    if not found and all(entry.link is None for entry in (old, new) if entry):
        yield printable(f"{path}: {'written' if new else 'removed'}, with no line that differs")
    yield ""


def _texts(entry: Entry | None) -> list[str]:
    return syntax.lines_of(syntax.as_meant(entry.content)) if entry else []

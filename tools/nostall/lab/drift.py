# SPDX-License-Identifier: GPL-2.0-only
"""Checking that the series differ only where their kernels do.

A fix that reaches one series and not another shows as a difference that nobody has explained.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nostall.errors import CheckFailedError
from nostall.kernel import folders as series

# The first line of a function or a type, as git's hunk headers have it too.
DEFINITION = re.compile(r"(?:struct|enum) (\w+) \{|(?:\w[\w *]*[ *])?(\w+)\(")


def added_code(patches: Sequence[Path]) -> dict[str, list[str]]:
    """The lines that the patches add, less comments, by `file:function`."""
    added = defaultdict(list)
    file = place = ""
    for line in (line for patch in patches for line in patch.read_text().splitlines()):
        if line.startswith(("diff --git", "From 000")):
            file = line.rpartition("/")[2] if line.endswith((".c", ".h")) else ""
        elif file and not line.startswith(("+++", "-")):
            code = line.rpartition("@@ ")[2] if line.startswith("@@") else line[1:]
            if found := DEFINITION.match(code):
                place = "" if code.endswith(");") else found[1] or found[2]
            elif line.startswith("@@") or re.match(r"#|static .*;|\w+ \w+;", code):
                place = ""
            code = re.sub(r"/\*.*|^\s*\*( .*|/|)$", "", code).strip()
            if line.startswith("+") and code:
                added[f"{file}:{place}".rstrip(":")].append(code)
    return added


def differing(name: str) -> set[str]:
    ours, default = (
        added_code(series.patches_in(series.series_dir(each)))
        for each in (name, series.DEFAULT_SERIES)
    )
    return {place for place in {*ours, *default} if ours.get(place) != default.get(place)}


def check() -> None:
    for name in series.shipped():
        listing = series.series_dir(name) / "differences"
        text = listing.read_text() if listing.exists() else ""
        explained = set(re.sub(r"#.*", "", text).split())
        found = differing(name)
        if unexplained := found - explained:
            raise CheckFailedError(
                f"the patches for {name} and {series.DEFAULT_SERIES} differ in "
                f"{', '.join(sorted(unexplained))}: port the change, or explain it in {listing}"
            )
        if stale := explained - found:
            raise CheckFailedError(f"{', '.join(sorted(stale))} no longer differ: edit {listing}")

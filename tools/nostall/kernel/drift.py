# SPDX-License-Identifier: GPL-2.0-only
"""Released names, for comparing the folders of two series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nostall.kernel import folders as series
from nostall.lab.generating import check

__all__ = ["DEFINITION", "added_code", "check", "differing"]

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

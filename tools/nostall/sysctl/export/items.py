# SPDX-License-Identifier: GPL-2.0-only
"""What every export is made from, and what they share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from nostall.errors import CheckFailedError
from nostall.sysctl.change.changeset import installed_name
from nostall.sysctl.files.fallback import Buffer
from nostall.sysctl.files.sources import File
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.host.facts import LIMIT
from nostall.sysctl.keys import Key, names
from nostall.text import printable


class Item(NamedTuple):
    line: Line
    name: str
    value: str
    key: Key | None
    reads_back: bool = False  # whether the key must then read as `value`
    falls_back: Buffer | None = None


class Export(NamedTuple):
    text: str
    remarks: Sequence[str] = ()  # also in the text, as comments


def refusal(line: Line, reason: str) -> CheckFailedError:
    name = names.dotted(line.path)
    return CheckFailedError(printable(f"cannot export {name} at {line.place}: {reason}"))


def plain_name(file: File) -> str:
    """A name in which no tool finds a pattern, a variable or a template."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", installed_name(file))


def heading(files: Sequence[File], items: Sequence[Item], *use: str) -> list[str]:
    lines = [f"# Made by `nostall sysctl export` from {', '.join(map(plain_name, files))}."]
    if any(item.line.path == LIMIT for item in items):
        lines.insert(0, "# Needs the nostall TCP patch on the host.")
    return [*lines, *(f"# {line}" for line in use)]

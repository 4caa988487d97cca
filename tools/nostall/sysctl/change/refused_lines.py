# SPDX-License-Identifier: GPL-2.0-only
"""Lines that nostall installs on no host: secrets, and writes that cannot be taken back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nostall import hiding
from nostall.sysctl import keys
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import Key, names, values
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import printable

BY_HAND = "so `undo` could not restore it. Put it in a file of its own, and copy that by hand"
UNREADABLE = f"cannot be read back, {BY_HAND}"
_SECRET = (
    "is a secret, or holds what looks like one, and would be left readable by all. Put it in a "
    "file of its own, and install that by hand with mode 600"
)


class RefusedLine(NamedTuple):
    line: Line
    path: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.line.place}: {names.dotted(self.path)} {self.reason}")


def secrets(prediction: Prediction) -> Iterator[RefusedLine]:
    """A line gives its secret away even if it loses, is misspelt, or is for an absent interface."""
    lines = [(line, line.path) for parsed in prediction.parsed.values() for line in parsed.lines]
    for line, path in (*lines, *((step.line, step.path) for step in prediction.plan.steps)):
        if line.value and (hiding.names_a_secret(path) or hiding.HIDDEN in path + line.value):
            yield RefusedLine(line, path, _SECRET)


def irreversible(prediction: Prediction) -> Iterator[RefusedLine]:
    """On a freshly booted kernel, under either loader."""
    for step, _, absence in (*prediction.boot.writes, *prediction.procps.writes):
        key = keys.lookup(step.path, prediction.host.version) or Key()
        if absence in (None, "module", "interface") and (reason := of_write(key, step.text, None)):
            yield RefusedLine(step.line, step.path, reason)


def of_write(key: Key, text: str, current: str | None) -> str | None:
    if key.type == "action":
        return UNREADABLE
    if current is not None and values.same(text, current):
        return None
    written = text.split()[0] if text.split() else ""
    # For a key that turns something off for good, any value but 0 may do so.
    if any(values.same(written, value) for value in key.one_way) or (
        key.one_way and key.max is None and key.type == "int" and not values.same(written, "0")
    ):
        return f"cannot be set back without a reboot or a loss, {BY_HAND}"
    return None

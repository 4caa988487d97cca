# SPDX-License-Identifier: GPL-2.0-only
"""The values that differ between two predictions, each with the line that causes it."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import Key, names
from nostall.sysctl.predict.prediction import Prediction
from nostall.sysctl.predict.simulation import Result
from nostall.text import printable

BY_HAND = ", with `sysctl --system`"
# Such a key comes with an interface, a module or another kernel.
_MAY_APPEAR = ("interface", "module", "not-built", "too-old", "unpatched")


class ValueChange(NamedTuple):
    path: str
    before: str | None
    after: str | None
    when: str = ""  # unless it is at the next boot
    follows: bool = False  # the kernel changes it along with another key
    running: str | None = None

    def lines(self) -> Iterator[str]:
        before, after = ("not set" if each is None else each for each in (self.before, self.after))
        now = f" ({self.running} now)" if self.running not in (None, before) else ""
        yield printable(f"    {names.dotted(self.path)}: {before}{now} -> {after}{self.when}")
        if (key := keys.lookup(self.path)) and key.caution:
            yield f"        {key.caution}"


def between(old: Prediction, new: Prediction) -> dict[ValueChange, Line | None]:
    """In the order of their keys."""
    found: dict[ValueChange, Line | None] = {}
    told = set()
    running = (new.host.live or {}) if new.whole_host else {}
    for when, before, after in (
        ("", old.settled, new.settled),
        (", until a service sets it", old.boot, new.boot),
        (BY_HAND, old.procps, new.procps),
    ):
        for change, line in (*_changes(before, after, when), *_awaiting(before, after)):
            if (change.path, change.after) not in told:
                told.add((change.path, change.after))
                found[change._replace(running=running.get(change.path))] = line
    return dict(sorted(found.items(), key=lambda item: item[0].path))


def is_harmless(change: ValueChange, new: Prediction) -> bool:
    """`sysctl --system` then gives what each boot does."""
    return change.when == BY_HAND and change.after == new.settled.state.get(change.path)


def _changes(old: Result, new: Result, when: str) -> Iterator[tuple[ValueChange, Line | None]]:
    changed = {
        path: pair
        for before, after in ((old.values, new.values), (old.state, new.state))
        if before != after
        for path in {*before, *after}
        if (pair := (before.get(path), after.get(path)))[0] != pair[1]
    }
    lines = {w.step.path: w.step.line for w in new.writes if w.outcome.value is not None}
    effects = [
        (names.to_path(name), lines[path])
        for path in changed.keys() & lines.keys()
        for name in (keys.lookup(path) or Key()).effects
    ]
    for path, pair in changed.items():
        if path in lines and path not in new.changed_by:
            yield ValueChange(path, *pair, when), lines[path]
        else:
            cause = next((line for each, line in effects if fnmatch.fnmatchcase(path, each)), None)
            yield ValueChange(path, *pair, when, follows=bool(cause)), cause


def _awaiting(old: Result, new: Result) -> Iterator[tuple[ValueChange, Line | None]]:
    before, after = _for_absent_keys(old), _for_absent_keys(new)
    for path in {*before, *after}:
        was, now = (line.value if line else None for line in (before.get(path), after.get(path)))
        if was != now:
            yield ValueChange(path, was, now, ", once the key exists"), after.get(path)


def _for_absent_keys(result: Result) -> Mapping[str, Line]:
    return {w.step.path: w.step.line for w in result.writes if w.absence in _MAY_APPEAR}

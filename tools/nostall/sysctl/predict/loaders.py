# SPDX-License-Identifier: GPL-2.0-only
"""Which lines each loader writes to which keys, and in what order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names


class Step(NamedTuple):
    line: Line
    path: str
    text: str


class Plan(NamedTuple):
    steps: Sequence[Step]
    # Every line that bears on a key, the winner last.
    lines: Mapping[str, Sequence[Line]]


def systemd(lines: Iterable[Line], matches: Mapping[str, Sequence[str]]) -> Plan:
    """systemd keeps one line for each name, so a rejected winner leaves the kernel's default."""
    history: dict[str, list[Line]] = {}
    kept: dict[str, Line] = {}
    for line in lines:
        history.setdefault(line.path, []).append(line)
        # A new value moves the key to the end of the order; a repeated one keeps its place.
        if line.path in kept and kept[line.path].value != line.value:
            del kept[line.path]
        kept[line.path] = line

    steps = []
    by_pattern: dict[str, list[Line]] = {}
    for line in kept.values():
        if not names.is_pattern(line.path):
            paths = [line.path]
        elif line.value is None:
            del history[line.path]
            continue
        else:
            found = [path for choice in names.alternatives(line.path) for path in matches[choice]]
            for path in found:
                by_pattern.setdefault(path, []).extend(history[line.path])
            if found:
                del history[line.path]
            paths = [path for path in found if path not in kept] if found else [line.path]
        if line.value is not None:
            steps += [Step(line, path, line.value) for path in paths]
    for path, found_by in by_pattern.items():
        history[path] = found_by + history.get(path, [])
    return Plan(steps, history)


def procps(lines: Sequence[Line], matches: Mapping[str, Sequence[str]]) -> Plan:
    """procps writes every line in turn, so a rejected winner leaves the line before it."""
    shielded = {line.spelled for line in lines}
    steps = []
    history: dict[str, list[Line]] = {}
    for line in lines:
        if line.value is None:
            continue
        found = matches[line.path] if names.is_pattern(line.path) else ()
        free = [path for path in found if _as_spelled(path, line) not in shielded]
        for path in free if found else [line.path]:
            steps.append(Step(line, path, line.value))
            history.setdefault(path, []).append(line)
    return Plan(steps, history)


def in_turn(lines: Iterable[Line]) -> list[Step]:
    """For a writer that knows no patterns."""
    return [Step(line, line.path, line.value or "") for line in lines]


def _as_spelled(match: str, pattern: Line) -> str:
    """To procps, a key's own line beats a pattern only if both have the same stray separators."""
    parts = iter(match.split("/"))
    return "/".join(
        part if part in ("", ".") else next(parts) for part in pattern.spelled.split("/")
    )

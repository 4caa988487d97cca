# SPDX-License-Identifier: GPL-2.0-only
"""From what each kernel showed to the text of the catalogue."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

Facts = dict[str, Any]
_PER_INTERFACE = re.compile(r"(net/\w+/(conf|neigh))/(\w+)/(\w+)")
# The guest's command line and its own first process set these.
_SET_BY_THE_LAB = ("kernel/panic", "kernel/panic_on_oops", "kernel/hung_task_panic")


class Seen(NamedTuple):
    release: str
    keys: Mapping[str, Facts]
    failed: Sequence[str]  # modules that would not load
    brought_by: Mapping[str, Sequence[str]]


def varying(one: Mapping[str, Facts], other: Mapping[str, Facts]) -> set[str]:
    """The keys whose default differs between two machines with the same kernel."""
    return {path for path in one if one[path]["default"] != other.get(path, {}).get("default")}


def _by_name(keys: Mapping[str, Facts], vary: Collection[str]) -> dict[str, Facts]:
    """With `*` for any interface. `all` is there only if it differs."""
    named = {}
    for path, seen in keys.items():
        facts = {field: value for field, value in seen.items() if value not in (None, "")}
        if seen["default"] == "":
            facts["default"] = ""
        if path in vary or path in _SET_BY_THE_LAB:
            facts.pop("default", None)
        found = _PER_INTERFACE.fullmatch(path)
        if not found or (found[2], found[3]) == ("neigh", "default"):
            named[path] = facts
            continue
        template = keys.get(f"{found[1]}/default/{found[4]}") if found[2] == "conf" else None
        if found[3] == ("default" if template else "lo"):
            named[f"{found[1]}/*/{found[4]}"] = facts
        elif found[3] == "all" and (not template or seen["default"] != template["default"]):
            named[path] = facts
    return named


def _history(path: str, kernels: Sequence[Seen]) -> dict[str, Facts | None]:
    """A key's facts under the first series that has them. None where the key is absent."""
    known = next(kernel.keys[path] for kernel in kernels if path in kernel.keys)
    history: dict[str, Facts | None] = {}
    before = None
    for kernel in kernels:
        # A module that did not load tells nothing against its keys.
        unseen = known if known.get("module") in kernel.failed else None
        if (facts := kernel.keys.get(path, unseen)) != before:
            history[kernel.release.rpartition(".")[0]] = before = facts
    return history


def catalogue(kernels: Sequence[Seen], vary: Collection[str]) -> str:
    """One key to a line, so that a new kernel makes a diff that can be read."""
    kernels = [kernel._replace(keys=_by_name(kernel.keys, vary)) for kernel in kernels]
    paths = sorted({path for kernel in kernels for path in kernel.keys})
    modules = {facts.get("module") for kernel in kernels for facts in kernel.keys.values()}
    brought_by = {
        module: sorted({name for each in kernels for name in each.brought_by.get(module, ())})
        for module in sorted(filter(None, modules))
    }
    sections: dict[str, Mapping[str, object]] = {
        "kernels": {kernel.release: {"not_loaded": kernel.failed} for kernel in kernels},
        "brought_by": brought_by,
        "keys": {path: _history(path, kernels) for path in paths},
    }
    texts = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in lines.items())
        + "\n}"
        for title, lines in sections.items()
    )
    return "{\n" + ",\n".join(texts) + "\n}\n"

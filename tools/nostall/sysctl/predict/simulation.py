# SPDX-License-Identifier: GPL-2.0-only
"""What a kernel holds after a loader's writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.host.facts import Host
from nostall.sysctl.keys import Key, names, spelling, values
from nostall.sysctl.keys.values import UNKNOWN, Outcome
from nostall.sysctl.predict.loaders import Step

Absence = Literal[
    "malformed",
    "misspelt",
    "unknown",
    "removed",
    "too-old",
    "unpatched",
    "module",
    "interface",
    "not-built",
]
# These keys' modules come with a device, which is often found before the loader runs.
DEVICES = "dev/"
_INHERIT = "net/core/devconf_inherit_init_net"


class Write(NamedTuple):
    step: Step
    outcome: Outcome
    absence: Absence | None = None


class Result(NamedTuple):
    writes: Sequence[Write]
    values: Mapping[str, str]  # the keys on which a line took effect
    state: Mapping[str, str]  # those, and the keys that changed with them
    changed_by: Mapping[str, Step]  # keys that a write to another key then changed


def absence(path: str, host: Host, *, at_boot: bool) -> Absence | None:
    """Why a write to this key finds no file."""
    key = host.key(path)
    exists = host.running and path in (host.live or {})
    if not exists and spelling.is_malformed(path):
        return "malformed"
    if key is None:
        return None if exists or names.is_pattern(path) else _unknown(path, host)
    if key.patch and host.patched is not None:
        return None if host.patched else "unpatched"
    if not exists and not keys.in_version(key, host.version):
        if keys.reached(host.version, key.removed):
            return "removed"
        if host.running or not host.backports:
            return "too-old"
    if key.module and not (exists and not at_boot):
        return _of_module(path, key.module, host, exists=exists, at_boot=at_boot)
    if exists or not host.running or (host.in_container and key.container == "shared"):
        return None
    return "interface" if keys.interface_of(path) else "not-built"


def _unknown(path: str, host: Host) -> Absence | None:
    """A kernel or a device that the catalogue has not seen has the benefit of the doubt."""
    if spelling.intended(path):
        return "misspelt"
    covered = keys.OLDEST <= host.version <= keys.NEWEST
    return "unknown" if covered and not keys.is_elsewhere(path) else None


def _of_module(
    path: str, module: str, host: Host, *, exists: bool, at_boot: bool
) -> Absence | None:
    if not exists and host.modules.available is not None and module not in host.modules.available:
        return "not-built"
    if is_late(path, module, host) and not path.startswith(DEVICES):
        return "module"
    return None if exists or at_boot or not host.running else "module"


def is_late(path: str, module: str, host: Host) -> bool:
    """Whether nothing makes sure that the key is there when a loader writes it."""
    return module not in host.modules.at_boot and path not in host.modules.reloaded


def default(path: str, host: Host) -> str:
    """A key's value before any loader has run, with ? for each field that we cannot tell."""
    key = host.key(path) or Key()
    if key.default is None:
        # Fields that no line sets have most likely kept their value since boot.
        now = (host.live or {}).get(path) if key.fields > 1 else None
        return now or " ".join([UNKNOWN] * key.fields)
    if key.ram_share and host.ram:
        *first, last = key.default.split()
        if host.ram // key.ram_share < int(last):
            return " ".join([*first, ((host.live or {}).get(path) or UNKNOWN).split()[-1]])
    return key.default


def run(steps: Iterable[Step], host: Host, *, at_boot: bool, skips_equal: bool) -> Result:
    """Start from a fresh kernel or from the running one. systemd `skips_equal` values."""
    now = host.live if host.running and not at_boot else None
    state: dict[str, str] = {}
    taken: dict[str, None] = {}
    by_leaf: dict[str, set[str]] = {}
    changed_by: dict[str, Step] = {}
    writes = []

    def current(path: str) -> str:
        if path in state:
            return state[path]
        value = (now or {}).get(path)
        return default(path, host) if value is None else value

    context = values.Context(current, host.hz, host.algorithms.__getitem__, host.version)
    for step in steps:
        if reason := absence(step.path, host, at_boot=at_boot):
            writes.append(Write(step, Outcome(None), reason))
            continue
        key = host.key(step.path)
        before = current(step.path) if key else UNKNOWN
        outcome = values.write(key, step.path, step.text, context)
        skipped = skips_equal and step.text == before and UNKNOWN not in before
        if skipped and outcome.error:
            outcome = Outcome(before)
        writes.append(Write(step, outcome))
        if outcome.value is None:
            continue
        state[step.path], taken[step.path] = outcome.value, None
        changed_by.pop(step.path, None)
        if key:
            by_leaf.setdefault(step.path.rpartition("/")[2], set()).add(step.path)
        if key and not skipped and not (key.only_on_change and outcome.value == before):
            for path, value in _effects(key, outcome.value, host, by_leaf):
                if path in taken and state[path] != value:
                    changed_by[path] = step
                state[path] = value
    return Result(writes, {path: state[path] for path in taken}, state, changed_by)


def _effects(
    key: Key, value: str, host: Host, set_so_far: Mapping[str, set[str]]
) -> list[tuple[str, str]]:
    changes = []
    for name, rule in key.effects.items():
        new = {"same": value, "opposite": str(int(value == "0"))}.get(rule, rule)
        path = names.to_path(name)
        paths = list(host.matches.get(path, [path]))
        if "*" in path and not host.running:  # interfaces that only the files tell of
            start, leaf = path.split("*/")
            paths += [other for other in set_so_far.get(leaf, ()) if other.startswith(start)]
        changes += [(path, new) for path in paths]
    return changes


def value_after(path: str, result: Result, host: Host) -> str:
    return result.state[path] if path in result.state else default(path, host)


def in_container(path: str, boot: Result, host: Host) -> str | None:
    """The value in a new set of namespaces, before a container's runtime sets its own."""
    key = host.key(path)
    if not key or keys.interface_of(path) or absence(path, host, at_boot=True):
        return None
    inherit = value_after(_INHERIT, boot, host)
    copied = {"reset": False, "devconf4": inherit != "2", "devconf6": inherit in ("1", "3")}
    value = value_after(path, boot, host) if copied.get(key.container, True) else key.default
    return None if value is None or (UNKNOWN in value and path not in boot.values) else value

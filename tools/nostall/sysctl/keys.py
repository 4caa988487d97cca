# SPDX-License-Identifier: GPL-2.0-only
"""What is known about keys and kernel versions: the contents of keys.toml."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nostall import resources, toml
from nostall.errors import NostallError

Version = tuple[int, int]

# The series that keys.toml follows, and the one to assume when nothing tells.
OLDEST, NEWEST, ASSUMED = (6, 1), (7, 3), (6, 12)

_PER_INTERFACE = re.compile(r"(net/ipv[46]/(?:conf|neigh))/([^/]+)/([^/]+)")
# These two stand where an interface's name does, and always exist.
TEMPLATES = ("all", "default")


class Key(NamedTuple):
    # The number types in values.py; text, ports, congestion or qdisc; read-only; action, whose
    # write cannot be taken back; or other, whose values we do not predict.
    type: str = "int"
    fields: int = 1
    min: int | None = None
    max: int | None = None  # of a text, its length
    default: str | None = None  # None if it depends on the machine or the build
    ram_share: int = 0  # the default's last field is at most the RAM divided by this
    falling: str = ""  # what the kernel does with fields out of order, if their order matters
    at_least: str = ""  # a key whose first field bounds this one's
    at_most: str = ""
    # A new container's value: reset to the default, copied from the host, shared with the host,
    # or (devconf4, devconf6) as net.core.devconf_inherit_init_net says.
    container: str = "shared"
    effects: Mapping[str, str] = {}  # keys that a write also sets: to "same", "opposite" or "0"
    only_on_change: bool = False  # no effects from writing the value that it has
    coupled: Sequence[str] = ()  # keys that a write changes in ways that we do not predict
    one_way: Sequence[str] = ()  # values that cannot be undone without a reboot or a loss
    after: str = ""  # the newest series known to lack it
    removed: str = ""  # the oldest series known to have dropped it
    inert: str = ""  # the oldest series known to ignore it
    patch: bool = False
    module: str = ""
    secret: bool = False
    bpftune: bool = False
    pod_safe: bool = False  # allowed in a Kubernetes pod without a kubelet flag
    advice: str = ""  # for a key that is removed or inert
    caution: str = ""  # for whoever changes it on a running host


class Algorithms(NamedTuple):
    module_prefix: str
    always: Sequence[str]
    mainline: Sequence[str]


def parse_version(release: str) -> Version:
    if not (found := re.match(r"\s*v?(\d{1,3})\.(\d{1,3})(?!\d)", release)):
        raise NostallError(f"{release!r} is not a kernel version: give one such as 6.12")
    return int(found[1]), int(found[2])


def show_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


@functools.cache
def _data() -> dict[str, Any]:
    return toml.loads(resources.text("nostall.sysctl", "keys.toml"))


@functools.cache
def algorithms() -> Mapping[str, Algorithms]:
    return {kind: Algorithms(**facts) for kind, facts in _data()["algorithms"].items()}


@functools.cache
def table(version: Version) -> Mapping[str, Key]:
    """Every known key by its path under /proc/sys, with `*` for any interface."""
    keys = {}
    for folder, entries in _data()["keys"].items():
        for name, entry in entries.items():
            facts: dict[str, Any] = {"container": "reset"} if folder.startswith("net") else {}
            facts |= entry
            for since, changes in facts.pop("from", {}).items():
                if version >= parse_version(since):
                    facts |= changes
            keys[f"{folder.replace('.', '/')}/{name}"] = Key(**facts)
    return keys


def lookup(path: str, version: Version = ASSUMED) -> Key | None:
    keys = table(version)
    if path not in keys and (found := _PER_INTERFACE.fullmatch(path)):
        path = f"{found[1]}/*/{found[3]}"
    return keys.get(path)


def interface_of(path: str) -> str | None:
    found = _PER_INTERFACE.fullmatch(path)
    return found[2] if found and found[2] not in TEMPLATES else None


def reached(version: Version, series: str) -> bool:
    return bool(series) and version >= parse_version(series)


def in_version(key: Key, version: Version) -> bool:
    too_old = bool(key.after) and version <= parse_version(key.after)
    return not too_old and not reached(version, key.removed)


def paths_in(version: Version) -> list[str]:
    """The known keys of a kernel whose only interface is lo."""
    return sorted(
        {
            path.replace("*", interface)
            for path, key in table(version).items()
            if in_version(key, version)
            for interface in (*TEMPLATES, "lo")
        }
    )

# SPDX-License-Identifier: GPL-2.0-only
"""What is known about keys and kernel versions: keys.toml, and the catalogue behind it."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nostall import resources, toml
from nostall.errors import NostallError
from nostall.sysctl.keys import catalogue
from nostall.sysctl.keys.catalogue import Version as Version
from nostall.sysctl.keys.names import to_path

# The series that the catalogue spans, and the one to assume when nothing tells.
OLDEST, NEWEST, ASSUMED = (5, 10), (7, 3), (6, 12)

_PER_INTERFACE = re.compile(r"(net/(?:ipv[46]|mpls)/(?:conf|neigh))/([^/]+)/([^/]+)")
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
    bpftune: bool = False
    pod_safe: bool = False  # allowed in a Kubernetes pod without a kubelet flag
    advice: str = ""  # for a key that is removed or inert
    caution: str = ""  # for whoever changes it on a running host
    bounded: str = ""  # the first release with this min and max, in each series that got them
    earlier: Mapping[str, Any] = {}  # what other releases have instead


class Algorithms(NamedTuple):
    module_prefix: str
    always: Sequence[str]
    mainline: Sequence[str]


@functools.lru_cache
def parse_version(release: str) -> Version:
    if not (found := re.match(r"\s*v?(\d{1,3})\.(\d{1,3})(?!\d)", release)):
        raise NostallError(f"{release!r} is not a kernel version: give one such as 6.12")
    return int(found[1]), int(found[2])


def show_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


@functools.cache
def _data() -> dict[str, Any]:
    return toml.loads(resources.text("nostall.sysctl.keys", "keys.toml"))


@functools.cache
def algorithms() -> Mapping[str, Algorithms]:
    return {kind: Algorithms(**facts) for kind, facts in _data()["algorithms"].items()}


@functools.cache
def all_and_interface() -> Mapping[str, str]:
    """How `all` and an interface's own value combine, by the key's path with `*`."""
    return {
        f"net/{family}/conf/*/{name}": rule
        for family, rules in _data()["all_and_interface"].items()
        for rule, names in rules.items()
        for name in names
    }


def is_safer(path: str, value: int, than: int) -> bool:
    """Whether the key protects the host, and does so better with this value."""
    name, safer = path.rpartition("/")[2], _data()["safer"]
    if name in safer["off"]:
        return value <= 0 < than
    if name in safer["strict"]:
        return (value == 1, value > 0) > (than == 1, than > 0)
    return name in safer["larger"] and value > than


def is_elsewhere(path: str) -> bool:
    """Whether another device, architecture, build or distribution can have such a key."""
    return bool(_elsewhere().match(path))


@functools.cache
def _elsewhere() -> re.Pattern[str]:
    names = (name for group in _data()["elsewhere"].values() for name in group)
    return re.compile("|".join(fnmatch.translate(name.replace(".", "/")) for name in names))


@functools.cache
def _described() -> Mapping[str, Mapping[str, Any]]:
    return {
        f"{folder.replace('.', '/')}/{name}": entry
        for folder, entries in _data()["keys"].items()
        for name, entry in entries.items()
    }


@functools.cache
def table(version: Version) -> Mapping[str, Key]:
    """The keys in keys.toml by their paths under /proc/sys, with `*` for any interface."""
    return {path: _key(path, version, None) for path in _described()}


def affected() -> set[str]:
    """The patterns of keys that a write to another key also sets."""
    effects = (name for entry in _described().values() for name in entry.get("effects", ()))
    return {to_path(name) for name in effects if "*" in name}


@functools.lru_cache(maxsize=1 << 15)
def lookup(path: str, version: Version = ASSUMED, point: int | None = None) -> Key | None:
    """Any key that some kernel has. Without a point release, as in the series' newest."""
    for known in (_described(), catalogue.paths()):
        if path in known:
            return _key(path, version, point)
        if (pattern := generic(path)[0]) in known:
            return _key(pattern, version, point)
    return None


@functools.cache
def _key(path: str, version: Version, point: int | None) -> Key:
    seen = catalogue.entry(path, version) or catalogue.entry(generic(path)[0], version)
    facts: dict[str, Any] = {}
    if seen:
        facts = {"after": seen.after, "removed": seen.removed, "module": seen.module}
        series = show_version(version)
        if path.replace("/", ".") in _data()["lacking"].get(series, ()):
            facts["removed" if seen.removed else "after"] = series
        if path not in _described():
            facts |= {"type": seen.access or "other", "container": _container(path, seen)}
        if path not in _described() or "/conf/" in path:
            facts["default"] = seen.default
    if path in _described():
        facts |= {"container": "reset"} if path.startswith("net") else {}
        facts |= _described()[path]
        for since, changes in facts.pop("from", {}).items():
            if version >= parse_version(since):
                facts |= changes
    if "bounded" in facts and not _includes(facts["bounded"], version, point):
        facts |= {"min": None, "max": None, **facts.get("earlier", {})}
    return Key(**facts)


def _container(path: str, seen: catalogue.Entry) -> str:
    if path.startswith(("net/ipv4/conf/", "net/ipv6/conf/")):
        return f"devconf{path[len('net/ipv')]}"
    # A container's runtime sets the keys of no other namespaces than these two.
    own = path.startswith(("net/", "fs/mqueue/", "kernel/msg", "kernel/sem", "kernel/shm"))
    return seen.namespace if own and seen.namespace else "shared"


def _includes(releases: str, version: Version, point: int | None) -> bool:
    """Whether a kernel is one of these, or later in its series, or of a series after them all."""
    firsts = {parse_version(each): int(f"{each}.0".split(".")[2]) for each in releases.split()}
    if version in firsts:
        return point is None or point >= firsts[version]
    return version > max(firsts)


@functools.lru_cache(maxsize=1 << 15)
def generic(path: str) -> tuple[str, str]:
    """The path with `*` for its interface, `all` or `default`, and which of those it names."""
    found = _PER_INTERFACE.fullmatch(path)
    if not found or (found[2] in TEMPLATES and not _has_template(found[1])):
        return path, ""
    return f"{found[1]}/*/{found[3]}", found[2]


def _has_template(folder: str) -> bool:
    """Under neigh there is no `all`, and `default` has keys of its own."""
    return folder.endswith(("ipv4/conf", "ipv6/conf"))


def interface_of(path: str) -> str | None:
    found = _PER_INTERFACE.fullmatch(path)
    return found[2] if found and found[2] not in TEMPLATES else None


def reached(version: Version, series: str) -> bool:
    return bool(series) and version >= parse_version(series)


def in_version(key: Key, version: Version) -> bool:
    too_old = bool(key.after) and version <= parse_version(key.after)
    return not too_old and not reached(version, key.removed)


@functools.lru_cache
def paths_in(version: Version, starts: tuple[str, ...] = ("",)) -> Sequence[str]:
    """The known keys that start so, of a kernel whose only interface is lo."""
    paths: set[str] = set()
    for path in {*_described(), *catalogue.paths()}:
        if path.startswith(starts) and in_version(_key(path, version, None), version):
            templates = TEMPLATES if _has_template(path.partition("/*/")[0]) else ()
            paths.update(path.replace("*", interface) for interface in (*templates, "lo"))
    return sorted(paths)

# SPDX-License-Identifier: GPL-2.0-only
"""The facts about a machine, beyond its sysctl files, that decide what those files do."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nostall.ram import total_ram
from nostall.sysctl import keys, live, modules, names, profiles, tuners
from nostall.sysctl.keys import Version
from nostall.sysctl.modules import Modules
from nostall.sysctl.root import Root
from nostall.sysctl.sources import File
from nostall.sysctl.syntax import Line
from nostall.sysctl.tuners import Tuners

COMMAND_LINE = "/proc/cmdline"
LIMIT = names.to_path(profiles.COLLAPSE_LIMIT_KEY)
_AVAILABLE_CONGESTION = "net/ipv4/tcp_available_congestion_control"
_HOST_ONLY_KEY = "net/core/netdev_max_backlog"
# Its resolution is one tick of the kernel's timer.
_CLOCK_MONOTONIC_COARSE = 6


class Target(NamedTuple):
    """Which machine the user asks about."""

    image: Root | None = None
    kernel: str | None = None
    ram: int | None = None
    waivers: File | None = None  # instead of the machine's own

    @classmethod
    def for_files(cls, kernel: str | None, ram: int | None, waivers: File | None = None) -> Target:
        """With both a kernel and its memory named, nothing is taken from this machine."""
        return cls(Root.empty() if kernel and ram else None, kernel, ram, waivers)

    @property
    def is_running(self) -> bool:
        return not self.image and self.kernel in (None, running_release())

    @property
    def root(self) -> Root:
        return self.image or Root()


class Host(NamedTuple):
    version: Version
    version_assumed: bool = False
    patched: bool | None = None
    hz: int | None = None
    ram: int | None = None
    page_size: int = 4096
    # The keys that exist now, of those that matter. None if the running kernel is not consulted.
    live: Mapping[str, str | None] | None = None
    # Whether `live` also tells which keys the kernel in question has.
    running: bool = False
    in_container: bool = False
    matches: Mapping[str, Sequence[str]] = {}  # for each pattern
    algorithms: Mapping[str, Collection[str]] = {}
    modules: Modules = Modules()
    command_line: Sequence[Line] = ()
    tuners: Tuners = Tuners()


def running_release() -> str:
    return os.uname().release


def read(target: Target, lines: Iterable[Line], *, whole_host: bool = True) -> Host:
    """Read as much as these lines need. Without `whole_host`, only the kernel is of interest."""
    root = target.root
    running = target.is_running
    release = running_release() if running else _installed_release(root, target.kernel)
    named = target.kernel or release
    version = keys.parse_version(named) if named else keys.ASSUMED
    command_line = _command_line(root) if whole_host and not target.image else []

    paths = {line.path for line in (*lines, *command_line)}
    listing = functools.cache(live.listing) if running else names.listing_of(keys.paths_in(version))
    matches = _match(paths, listing, version)
    paths.update(*matches.values())
    known = [key for path in paths if (key := keys.lookup(path, version))]
    related = [name for key in known for name in (key.at_least, key.at_most, *key.effects) if name]
    paths.update(map(names.to_path, related), (LIMIT, _AVAILABLE_CONGESTION, _HOST_ONLY_KEY))
    now = None if target.image else live.read_all(paths)

    wanted = any(key.module or key.type in keys.algorithms() for key in known)
    found = modules.read(root, release) if wanted else Modules()
    host = Host(
        version,
        version_assumed=not named,
        ram=target.ram or (None if target.image else total_ram()),
        live=now,
        matches=matches,
        algorithms={kind: _algorithms(kind, found) for kind in keys.algorithms()},
        modules=found,
        command_line=command_line,
        tuners=tuners.read(root) if whole_host else Tuners(),
    )
    if running:
        return _with_running_kernel(host, root)
    hz = re.search(r"(?m)^CONFIG_HZ=([1-9]\d{1,3})$", root.text(f"/boot/config-{release}"))
    return host._replace(hz=int(hz[1]) if hz else None)


def _with_running_kernel(host: Host, root: Root) -> Host:
    now = host.live or {}
    congestion = set((now.get(_AVAILABLE_CONGESTION) or "").split())
    if root.has("/proc/modules") or not congestion:
        congestion.update(host.algorithms["congestion"])
    else:  # a kernel without modules has now all that it will ever have
        built_in = {key.module for path in now if (key := keys.lookup(path))}
        host = host._replace(modules=host.modules._replace(at_boot=frozenset(built_in)))
    return host._replace(
        running=True,
        patched=LIMIT in now,
        hz=round(1 / time.clock_getres(_CLOCK_MONOTONIC_COARSE)),
        page_size=os.sysconf("SC_PAGE_SIZE"),
        in_container=_HOST_ONLY_KEY not in now,
        algorithms={**host.algorithms, "congestion": congestion},
    )


def _match(
    paths: Collection[str], listing: names.Listing, version: Version
) -> dict[str, Sequence[str]]:
    patterns = [path for path in paths if names.is_pattern(path)]
    patterns += [choice for pattern in patterns for choice in names.alternatives(pattern)]
    for key in keys.table(version).values():
        patterns += [names.to_path(name) for name in key.effects if "*" in name]
    return {pattern: names.expand(pattern, listing) for pattern in set(patterns)}


def _installed_release(root: Root, wanted: str | None) -> str | None:
    """The newest kernel under /lib/modules that is `wanted`, or of that series."""
    releases = [
        name
        for name in (*root.names_in("/lib/modules"), *root.names_in("/usr/lib/modules"))
        if re.match(r"\d{1,3}\.\d{1,3}(?!\d)", name)
        and (not wanted or re.match(rf"{re.escape(wanted)}(?!\d)", name))
    ]
    return max(releases, key=lambda name: [*map(int, re.findall(r"\d+", name))], default=None)


def _algorithms(kind: str, found: Modules) -> set[str]:
    prefix, always, mainline = keys.algorithms()[kind]
    if found.available is None:
        return {*always, *mainline}
    offered = {name.removeprefix(prefix) for name in found.available if name.startswith(prefix)}
    return {*always, *offered} - {"diag"}  # tcp_diag is no algorithm


def _command_line(root: Root) -> list[Line]:
    words = re.findall(r'(?:[^\s"]|"[^"]*")+', root.text(COMMAND_LINE).partition(" -- ")[0])
    given = (re.fullmatch(r"sysctl[./]([^=]+)=(.*)", word.replace('"', "")) for word in words)
    return [Line(COMMAND_LINE, 1, found[1].replace(".", "/"), found[2]) for found in given if found]

# SPDX-License-Identifier: GPL-2.0-only
"""The facts about a machine, beyond its sysctl files, that decide what those files do."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nostall import advice, hiding
from nostall.proc.ram import total_ram
from nostall.sysctl import keys
from nostall.sysctl.files import fallback, profiles, sources
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import File
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.host import live, modules, release, tuners
from nostall.sysctl.host.modules import Modules
from nostall.sysctl.host.tuners import Tuners
from nostall.sysctl.keys import Key, Version, names

COMMAND_LINE = "/proc/cmdline"
LIMIT = names.to_path(profiles.COLLAPSE_LIMIT_KEY)
RMEM, HUGE_PAGES = "net/ipv4/tcp_rmem", "vm/nr_hugepages"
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
    patched: bool | None = None  # instead of what its kernel shows

    def for_files(self) -> Target:
        """With both a kernel and its memory named, nothing is taken from this machine."""
        alone = self.kernel and self.ram and not self.image
        return self._replace(image=Root.empty()) if alone else self

    @property
    def is_running(self) -> bool:
        return not self.image and self.kernel in (None, running_release())

    @property
    def root(self) -> Root:
        return self.image or Root()

    def command(self, *words: str) -> str:
        """In backquotes, for advice. It acts on the same host or image, as the same user."""
        root = ("--root", str(self.image.folder)) if self.image else ()
        return f"`{advice.as_this_user(advice.nostall('sysctl', *words, *root))}`"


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
    point: int | None = None  # the point release; None for the series' newest
    backports: bool = False  # whether it can have the keys of newer series
    huge_page_size: int = 2 << 20
    not_a_root: str | None = None  # why the folder given as an image is none

    def key(self, path: str) -> Key | None:
        return keys.lookup(path, self.version, self.point)


def running_release() -> str:
    return os.uname().release


def read(target: Target, lines: Iterable[Line], *, whole_host: bool = True) -> Host:
    """Read as much as these lines need. Without `whole_host`, only the kernel is of interest."""
    root = target.root
    running = target.is_running
    installed = running_release() if running else release.installed(root, target.kernel)
    name = installed or target.kernel or ""
    version = keys.parse_version(name) if name else keys.ASSUMED
    arguments = "" if target.image else root.text(COMMAND_LINE).partition(" -- ")[0]
    command_line = _command_line(arguments) if whole_host else []
    services = tuners.read(root) if whole_host else Tuners()

    placed = {(line.path, line.file) for line in (*lines, *command_line)}
    paths = {*(path for path, _ in placed), *services.paths}
    matches = _match(paths, _listing(version, running, paths))
    paths.update(*matches.values())
    known = {path: key for path in paths if (key := keys.lookup(path, version))}
    for key in known.values():
        paths.update(map(names.to_path, filter(None, (key.at_least, key.at_most, *key.effects))))
    paths.update((LIMIT, _AVAILABLE_CONGESTION, _HOST_ONLY_KEY))

    found = Modules()
    with_keys = {key.module for key in known.values() if key.module}
    if with_keys or any(key.type in keys.algorithms() for key in known.values()):
        found = modules.read(root, installed, arguments, with_keys)
    if late := [
        (key.module, path, file)
        for named, file in placed
        for path in matches.get(named, [named])
        if (key := known.get(path) or Key()).module and key.module not in found.at_boot
    ]:
        from nostall.sysctl.host import reloads

        found = found._replace(reloaded=reloads.reloaded(root, late))
    host = Host(
        version,
        version_assumed=not name,
        patched=target.patched,
        ram=target.ram or (None if target.image else total_ram()),
        live=None if target.image else live.read_all(paths),
        matches=matches,
        algorithms={kind: _algorithms(kind, found) for kind in keys.algorithms()},
        modules=found,
        command_line=command_line,
        tuners=services,
        backports=release.has_backports(name),
        not_a_root=sources.why_no_root(root) if target.image and whole_host else None,
    )
    if HUGE_PAGES in paths and not target.image:
        size = re.search(r"Hugepagesize: +(\d+) kB", root.text("/proc/meminfo"))
        host = host._replace(huge_page_size=int(size[1]) << 10) if size else host
    if running:
        host = _with_running_kernel(host, root, name)
    else:
        ask_patch = bool({LIMIT, RMEM} & known.keys())
        host = _with_installed_kernel(host, root, name, ask_patch=ask_patch)
    tuned = {
        path: given._replace(value=fallback.as_tuned_reads(given.value, host.patched is not False))
        for path, given in services.tuned.settings.items()
    }
    return host._replace(tuners=services._replace(tuned=services.tuned._replace(settings=tuned)))


def _with_installed_kernel(host: Host, root: Root, name: str, *, ask_patch: bool) -> Host:
    config = root.text(f"/boot/config-{name}")
    hz = re.search(r"(?m)^CONFIG_HZ=([1-9]\d{1,3})$", config)
    if host.patched is None and ask_patch:
        host = host._replace(patched=release.is_patched(root, name))
    return host._replace(hz=int(hz[1]) if hz else None, point=release.point(name, config[:200]))


def _with_running_kernel(host: Host, root: Root, name: str) -> Host:
    now = host.live or {}
    congestion = set((now.get(_AVAILABLE_CONGESTION) or "").split())
    if root.has("/proc/modules") or not congestion:
        congestion.update(host.algorithms["congestion"])
    else:  # a kernel without modules has now all that it will ever have
        built_in = {key.module for path in now if (key := keys.lookup(path))}
        host = host._replace(modules=host.modules._replace(at_boot=frozenset(built_in)))
    return host._replace(
        running=True,
        patched=LIMIT in now if host.patched is None else host.patched,
        point=release.point(name, os.uname().version),
        hz=round(1 / time.clock_getres(_CLOCK_MONOTONIC_COARSE)),
        page_size=os.sysconf("SC_PAGE_SIZE"),
        in_container=_HOST_ONLY_KEY not in now,
        algorithms={**host.algorithms, "congestion": congestion},
    )


def _listing(version: Version, running: bool, paths: Iterable[str]) -> names.Listing:
    if running:
        return functools.cache(live.listing)
    # Going through the whole catalogue takes longer than the rest of a usual audit.
    starts = {_fixed_start(path) for path in (*paths, *keys.affected()) if names.is_pattern(path)}
    return names.listing_of(keys.paths_in(version, tuple(sorted(starts))))


def _fixed_start(pattern: str) -> str:
    return "/".join(re.split(r"[*?\[{]", pattern)[0].split("/")[:-1][:3])


def _match(paths: Collection[str], listing: names.Listing) -> dict[str, Sequence[str]]:
    patterns = [path for path in paths if names.is_pattern(path)]
    patterns += [choice for pattern in patterns for choice in names.alternatives(pattern)]
    patterns += keys.affected()
    return {pattern: names.expand(pattern, listing) for pattern in set(patterns)}


def _algorithms(kind: str, found: Modules) -> set[str]:
    prefix, always, mainline = keys.algorithms()[kind]
    if found.available is None:
        return {*always, *mainline}
    offered = {name.removeprefix(prefix) for name in found.available if name.startswith(prefix)}
    return {*always, *offered} - {"diag"}  # tcp_diag is no algorithm


def _command_line(arguments: str) -> list[Line]:
    words = re.findall(r'(?:[^\s"]|"[^"]*")+', hiding.hide_in_file(arguments))
    given = (re.fullmatch(r"sysctl[./]([^=]+)=(.*)", word.replace('"', "")) for word in words)
    return [Line(COMMAND_LINE, 1, found[1].replace(".", "/"), found[2]) for found in given if found]

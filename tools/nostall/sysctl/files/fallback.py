# SPDX-License-Identifier: GPL-2.0-only
"""Large buffers that give way to the conservative ones on a kernel without the patch.

sysctl.d has no conditions. So a file holds the conservative value, and the large one in a marked
comment below it. A unit that starts only on a patched kernel brings those comments to life in
/run/sysctl.d, where a later file still overrides them, and `sysctl --system` and TuneD see them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nostall import resources
from nostall.sysctl.files import profiles, syntax
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names, values
from nostall.text import decode, encode

MARK = "#with-patch:"
VOLATILE_SUFFIX = ".with-patch.conf"
SCRIPT = "/etc/nostall/large-buffers.sh"
UNIT = "/etc/systemd/system/nostall-large-buffers.service"
ENABLED = "/etc/systemd/system/sysinit.target.wants/nostall-large-buffers.service"

_RMEM, _WMEM = "net/ipv4/tcp_rmem", "net/ipv4/tcp_wmem"
_CAPS = ("net/core/rmem_max", "net/core/wmem_max")
_MARKED = re.compile(rf"(?m)^(?:([\w.]+) = .*(\n)(?={MARK} \1 ))?{MARK} *".encode())
_FOR_TUNED = (
    "${f:exec:sh:-c:test -e /proc/sys/net/ipv4/tcp_collapse_max_bytes && echo %s || echo %s}"
)
_FROM_TUNED = re.compile(re.escape(_FOR_TUNED).replace("%s", "([0-9 ]+)"))


class Buffer(NamedTuple):
    path: str
    large: str
    small: str


def needed_for(settings: Mapping[str, str]) -> list[Buffer]:
    """Those of these values, by path, that an unpatched kernel must not get."""

    def above(path: str, size: int) -> bool:
        return max(values.numbers(settings.get(path)), default=0) > size

    conservative = syntax.as_systemd("", profiles.file_of("conservative").read_bytes()).lines
    small = {
        line.path: line.value or ""
        for line in conservative
        if line.path in (_RMEM, _WMEM) and above(line.path, profiles.HUGE_BYTES)
    }
    if _RMEM in small:
        # The kernel doubles what a program asks for.
        cap = profiles.HUGE_BYTES // 2
        small |= {path: str(cap) for path in _CAPS if above(path, cap)}
    return [Buffer(path, settings[path], value) for path, value in small.items()]


def written_into(content: bytes, buffers: Iterable[tuple[Line, Buffer]]) -> bytes:
    """Each buffer comes with the line of this file that sets it."""
    pieces = re.split(f"({syntax.LINE_END.pattern})", decode(content))
    for line, (path, large, small) in buffers:
        at = 2 * (line.number - 1)
        if not (text := pieces[at]).startswith(MARK):
            # A pattern stays, for the other keys that it matches.
            kept = "" if line.path == path else f"{text}\n"
            name = names.dotted(path)
            pieces[at] = f"{kept}{name} = {small}\n{MARK} {name} = {large}"
    return encode("".join(pieces))


def is_in(content: bytes) -> bool:
    return MARK.encode() in content and bool(_MARKED.search(content))


def with_patch(content: bytes) -> bytes:
    """The file as it acts once the unit has run. Each line keeps its number."""
    return _MARKED.sub(rb"\2", content)


def buffers_in(content: bytes) -> list[Buffer]:
    pairs = re.findall(rf"(?m)^([\w.]+) = (.*)\n{MARK} \1 = ([0-9 ]*)", decode(content))
    return [Buffer(names.to_path(name), large, small) for name, small, large in pairs]


def shipped(place: str) -> str:
    """The text that belongs at SCRIPT or UNIT."""
    return resources.text("nostall.sysctl.files", place.rpartition("/")[2])


def for_tuned(buffer: Buffer) -> str:
    return _FOR_TUNED % (buffer.large, buffer.small)


def as_tuned_reads(value: str, patched: bool) -> str:
    found = _FROM_TUNED.fullmatch(value)
    return found[1 if patched else 2] if found else value

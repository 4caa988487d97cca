# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt devices of the running kernel, through dmsetup. Keys travel on pipes only."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.crypt.table import CryptTable

XTSPROXY_PARAMETERS = Path("/sys/module/xtsproxy/parameters")


@dataclass(frozen=True)
class InlineStatus:
    """What `dmsetup status` says of a device's crypt targets."""

    first_sector: int
    on: bool | None  # for all of its targets; None on a kernel without the patch
    paths: dict[str, int]

    @classmethod
    def parse(cls, text: str) -> InlineStatus | None:
        """None if there is no crypt target. A volume has several while it is re-encrypted."""
        rows = [row for row in map(str.split, text.splitlines()) if row[2:3] == ["crypt"]]
        if not rows:
            return None
        modes, paths = [], dict[str, int]()
        for name, _, value in (word.partition("=") for row in rows for word in row[3:]):
            if name == "force_inline":
                modes.append(value == "on")
            elif value.isdigit():
                paths[name] = paths.get(name, 0) + int(value)
        return cls(int(rows[0][0]), all(modes) if modes else None, paths)

    @classmethod
    def parse_all(cls, text: str) -> dict[str, InlineStatus]:
        """By volume. Asked about all devices, dmsetup begins each target's line with a name."""
        targets: dict[str, str] = {}
        for name, line in re.findall(r"(?m)^(.+): (\d+ \d+ crypt\b.*)$", text):
            targets[name] = f"{targets.get(name, '')}{line}\n"
        return {name: status for name, lines in targets.items() if (status := cls.parse(lines))}


def _dmsetup(command: str, *arguments: process.Argument) -> str:
    # Otherwise it escapes an unusual name and finds nothing, or lists one and fails for all.
    return process.run("dmsetup", command, "--manglename=none", *arguments)


def of_all_volumes(command: str) -> str:
    """`ls` or `status`. dmsetup asks every device, and without --noflush a thin pool commits."""
    return _dmsetup(command, "--noflush", "--target=crypt")


def inline_status(name: str) -> InlineStatus | None:
    return InlineStatus.parse(_dmsetup("status", "--noflush", "--", name))


def path_counts(name: str) -> dict[str, int]:
    """How many requests took each of force_inline's paths. Empty on an unpatched kernel."""
    status = inline_status(name)
    return status.paths if status else {}


def _message(name: str, sector: int, verb: str) -> str:
    return _dmsetup("message", "--", name, sector, "force_inline", verb)


def set_inline(name: str, on: bool, sector: int = 0) -> None:
    _message(name, sector, "on" if on else "off")


def query_inline(name: str, sector: int = 0) -> dict[str, str]:
    """The cipher's `driver` and, if the kernel would not turn the mode on, its `refusal`."""
    lines = filter(None, _message(name, sector, "query").splitlines())
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def keyless_table(name: str) -> CryptTable:
    """The first crypt target, with dmsetup's zeros for a key: never load it."""
    lines = _dmsetup("table", "--", name).splitlines()
    return CryptTable.parse(next((line for line in lines if line.split()[2:3] == ["crypt"]), ""))


@contextlib.contextmanager
def created(name: str, table: str, *flags: str) -> Iterator[Path]:
    """A device that lasts for a `with` block."""
    process.run("dmsetup", "create", *flags, name, stdin=table)
    try:
        yield device_node(name)
    finally:
        process.run("dmsetup", "remove", "--retry", name)
        Path("/dev/mapper", name).unlink(missing_ok=True)


def device_node(name: str) -> Path:
    # Without udev, as in the lab's guest, nothing else makes the node.
    process.run("dmsetup", "mknodes", name)
    return Path("/dev/mapper", name)


def xtsproxy_counts() -> dict[str, int]:
    """Cipher requests by route, over all of xtsproxy's users. Zero if it is not loaded."""
    counters = {route: XTSPROXY_PARAMETERS / f"{route}_requests" for route in ("aesni", "generic")}
    return {
        route: int(file.read_text()) if file.exists() else 0 for route, file in counters.items()
    }

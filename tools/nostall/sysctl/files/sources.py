# SPDX-License-Identifier: GPL-2.0-only
"""Which files the loaders read, in what order, and which they pass over."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.sysctl.files.root import MAX_FILE_BYTES, Root, too_large

LOCAL_FOLDER = "/etc/sysctl.d"
VOLATILE_FOLDER = "/run/sysctl.d"
# A file hides those of the same name in the folders after its own.
FOLDERS = (
    LOCAL_FOLDER,
    VOLATILE_FOLDER,
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
)
SYSCTL_CONF = "/etc/sysctl.conf"
MISTAKEN_FOLDERS = ("/etc/sysctl.conf.d", "/usr/local/etc/sysctl.d")


class File(NamedTuple):
    path: str
    content: bytes = b""
    error: OSError | None = None
    vendor: bool = False
    piped_as: str = ""

    @property
    def name(self) -> str:
        return self.piped_as or self.path.rpartition("/")[2]


class Sources(NamedTuple):
    systemd: Sequence[File]
    procps: Sequence[File]
    hidden: Sequence[tuple[File, File]] = ()  # each with the file that hides it
    strays: Sequence[File] = ()
    unlisted: Sequence[File] = ()  # folders that could not be read

    @classmethod
    def of(cls, files: Iterable[File]) -> Sources:
        """These files alone, as if they were in one sysctl.d."""
        ordered = in_boot_order(files)
        return cls(ordered, ordered)

    @property
    def loaded(self) -> list[File]:
        return list({file.path: file for file in (*self.systemd, *self.procps)}.values())


def in_boot_order(files: Iterable[File]) -> list[File]:
    return sorted(files, key=lambda file: os.fsencode(file.name))


def read_given(path: Path) -> File:
    """A path on the command line. What would be a finding in /etc/sysctl.d is one here too."""
    try:
        return File(str(path), paths.read(path, MAX_FILE_BYTES))
    except paths.TooLargeError:
        return File(str(path), error=too_large(str(path)))
    except paths.PathError as error:
        if isinstance(cause := error.__cause__, (PermissionError, FileNotFoundError)):
            return File(str(path), error=cause)
        raise


def read_found(path: Path) -> File:
    """A file in a folder on the command line. Nobody named it, so a FIFO is not waited for."""
    return _read(Root(), str(path.absolute()))._replace(path=str(path))


def discover(root: Root, replacing: Sequence[File] = ()) -> Sources:
    """Read a host's files; `replacing` are taken to be in /etc/sysctl.d already."""
    packaged = _packaged_digests(root)
    chosen = {file.name: file for file in replacing}
    hidden, strays, unlisted = [], [], []
    seen = set()
    for folder in FOLDERS:
        try:
            if (real := root.resolve(folder)) in seen:
                continue
            seen.add(real)
            entries = root.list(folder)
        except OSError as error:
            unlisted.append(File(folder, error=error))
            continue
        for name in entries:
            file = _read(root, f"{folder}/{name}")
            if folder not in (LOCAL_FOLDER, VOLATILE_FOLDER) or _as_packaged(file, packaged):
                file = file._replace(vendor=True)
            if not name.endswith(".conf"):
                strays += [file, *_files_in(root, file.path)]
            elif name not in chosen:
                chosen[name] = file
            elif chosen[name].path != file.path:
                hidden.append((file, chosen[name]))
    for folder in MISTAKEN_FOLDERS:
        strays += _files_in(root, folder)

    procps = in_boot_order(chosen.values())
    systemd = [file for file in procps if not file.name.startswith(".")]
    # What a loaded file links to is read, whatever its own name.
    by_target = {_target(root, file): file for file in procps if file not in replacing}
    if root.has(SYSCTL_CONF):
        last = _read(root, SYSCTL_CONF)
        procps.append(by_target.setdefault(_target(root, last), last))
    strays = [file for file in strays if _target(root, file) not in by_target]
    return Sources(systemd, procps, hidden, strays, unlisted)


def why_no_root(root: Root) -> str | None:
    """What is wrong with a folder that is given as a system's root and is none, and the remedy."""
    signs = (*FOLDERS, SYSCTL_CONF, "/etc/os-release", "/usr/lib/os-release")
    if root == Root.empty() or any(map(root.has, signs)):
        return None
    inside = root.names_in("/")
    below = [name for name in inside[:100] if any(root.has(f"/{name}{sign}") for sign in signs)]
    if {"sysctl.d", "sysctl.conf"}.intersection(inside):
        remedy = "If it is a host's /etc, give --root the folder above it"
    elif below:
        remedy = f"Give --root the folder {root.outside(below[0])}"
    elif any(name.endswith(".conf") for name in inside):
        remedy = "For loose files, use `nostall sysctl check`"
    else:
        remedy = "Mount or unpack the image there first"
    return f"{root.folder} is no system's root: it has no etc/os-release and no sysctl.d. {remedy}."


def _read(root: Root, path: str) -> File:
    try:
        return File(path, root.read(path))
    except OSError as error:
        return File(path, error=error)


def _files_in(root: Root, folder: str) -> Iterator[File]:
    return (_read(root, f"{folder}/{name}") for name in root.names_in(folder))


def _target(root: Root, file: File) -> str:
    return file.path if file.error else root.resolve(file.path)


def _packaged_digests(root: Root) -> dict[str, str]:
    """dpkg's record of the files that packages put in /etc/sysctl.d."""
    try:
        status = root.read("/var/lib/dpkg/status")
    except OSError:
        return {}
    found = re.findall(rb"\n (/etc/sysctl\.d/\S+\.conf) ([0-9a-f]{32})", status)
    return {os.fsdecode(path): digest.decode() for path, digest in found}


def _as_packaged(file: File, digests: dict[str, str]) -> bool:
    if file.path not in digests:
        return False
    import hashlib

    return hashlib.md5(file.content, usedforsecurity=False).hexdigest() == digests[file.path]

# SPDX-License-Identifier: GPL-2.0-only
"""Which files the loaders read, in what order, and which they pass over."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.sysctl.files import fallback, syntax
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
# `sysctl -a` prints about 1,000, and 130 more for each interface.
MAX_LINES = 100_000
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
    raised: Collection[str] = ()  # the files whose large buffers a patched kernel gets

    @classmethod
    def of(cls, files: Iterable[File]) -> Sources:
        """These files alone, as if they were in one sysctl.d."""
        return cls.in_order(in_boot_order(files))

    @classmethod
    def in_order(cls, ordered: Sequence[File]) -> Sources:
        return cls(ordered, ordered, raised=[f.path for f in ordered if fallback.is_in(f.content)])

    @property
    def loaded(self) -> list[File]:
        return list({file.path: file for file in (*self.systemd, *self.procps)}.values())

    def with_patch(self) -> Sources:
        files = (file for file in self.loaded if file.path in self.raised)
        changed = [file._replace(content=fallback.with_patch(file.content)) for file in files]
        return self._with(changed)._replace(raised=())

    def within_limit(self) -> Sources:
        """The longest files are left out, until the rest are few enough lines to judge."""
        total, left_out = 0, []
        for count, file in sorted(((_lines(f.content), f) for f in self.loaded), key=itemgetter(0)):
            if (total := total + count) > MAX_LINES:
                reason = f"it brings the files to more than {MAX_LINES:,} lines"
                left_out.append(file._replace(content=b"", error=OSError(errno.EFBIG, reason)))
        return self._with(left_out)

    def _with(self, changed: Iterable[File]) -> Sources:
        by_path = {file.path: file for file in changed}
        return self._replace(
            systemd=[by_path.get(file.path, file) for file in self.systemd],
            procps=[by_path.get(file.path, file) for file in self.procps],
        )


def _lines(content: bytes) -> int:
    ends = content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
    # To systemd a NUL ends a line too, but half of a UTF-16 file's bytes are NULs.
    return ends + content.count(b"\0") // (100 if syntax.wide_encoding(content) else 1)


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
    return read_in(Root(), str(path.absolute()))._replace(path=str(path))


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
            if folder == VOLATILE_FOLDER and name.endswith(fallback.VOLATILE_SUFFIX):
                continue  # made anew at each boot, as `with_patch` predicts
            file = read_in(root, f"{folder}/{name}")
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
        last = read_in(root, SYSCTL_CONF)
        procps.append(by_target.setdefault(_target(root, last), last))
    strays = [file for file in strays if _target(root, file) not in by_target]
    marked = [f for f in systemd if f.path.startswith(LOCAL_FOLDER) and fallback.is_in(f.content)]
    # Whoever installs such a file installs the unit.
    if marked and not set(marked) & set(replacing) and not _raises_buffers(root):
        marked = []
    return Sources(systemd, procps, hidden, strays, unlisted, [file.path for file in marked])


def _raises_buffers(root: Root) -> bool:
    return all(map(root.text, (fallback.ENABLED, fallback.UNIT, fallback.SCRIPT)))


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


def read_in(root: Root, path: str) -> File:
    try:
        return File(path, root.read(path))
    except OSError as error:
        return File(path, error=error)


def read_or_empty(root: Root, path: str) -> File:
    """For a file that is made when it is first added to."""
    file = read_in(root, path)
    return File(path) if isinstance(file.error, (FileNotFoundError, NotADirectoryError)) else file


def _files_in(root: Root, folder: str) -> Iterator[File]:
    return (read_in(root, f"{folder}/{name}") for name in root.names_in(folder))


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

# SPDX-License-Identifier: GPL-2.0-only
"""Reading a host's files, or those of an image of one, without leaving it or hanging."""

import errno
import os
import stat
from pathlib import Path
from typing import NamedTuple

from nostall.text import decode

MAX_FILE_BYTES = 16 << 20
MAX_LINKS = 40
NULL_DEVICE = "/dev/null"
_CONFIGURED_IN = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")


class NotRegularError(OSError):
    pass


def too_large(path: str) -> OSError:
    return OSError(errno.EFBIG, f"it is larger than {MAX_FILE_BYTES >> 20} MiB", path)


class Root(NamedTuple):
    """Paths given to its methods are absolute, as the host itself would see them."""

    folder: Path = Path("/")

    @classmethod
    def empty(cls) -> "Root":
        """A host of which nothing is known: no path leads anywhere from the null device."""
        return cls(Path(NULL_DEVICE))

    def outside(self, path: str) -> Path:
        return self.folder / path.lstrip("/")

    def on_disk(self, path: str) -> Path:
        """As `outside`, with the links followed."""
        return self.outside(self.resolve(path))

    def resolve(self, path: str) -> str:
        """Follow links as if the folder were `/`. The result need not exist."""
        done: list[str] = []
        waiting = path.split("/")[::-1]
        links = 0
        while waiting:
            part = waiting.pop()
            if part == "..":
                del done[-1:]
            elif part not in ("", "."):
                try:
                    target = os.readlink(self.folder.joinpath(*done, part))  # noqa: PTH115
                except OSError:
                    done.append(part)
                    continue
                if (links := links + 1) > MAX_LINKS:
                    raise OSError(errno.ELOOP, "its links form a loop", path)
                if target.startswith("/"):
                    done.clear()
                waiting += target.split("/")[::-1]
        return "/" + "/".join(done)

    def read(self, path: str) -> bytes:
        if (real := self.resolve(path)) == NULL_DEVICE:
            return b""
        file = self.outside(real)
        # Opening a FIFO would wait for a writer, and opening a device can act on it.
        status = file.lstat()
        if not stat.S_ISREG(status.st_mode):
            kinds = {stat.S_IFDIR: "folder", stat.S_IFIFO: "FIFO", stat.S_IFSOCK: "socket"}
            kind = kinds.get(stat.S_IFMT(status.st_mode), "device")
            raise NotRegularError(errno.EINVAL, f"it is a {kind}, not a file", path)
        if status.st_size > MAX_FILE_BYTES:
            raise too_large(path)
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as opened:
            return opened.read(status.st_size or MAX_FILE_BYTES)

    def text(self, path: str) -> str:
        """The text of a file that may well be absent; empty if it cannot be read."""
        try:
            return decode(self.read(path))
        except OSError:
            return ""

    def list(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.on_disk(path)), key=os.fsencode)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def names_in(self, path: str) -> tuple[str, ...]:
        """As `list`, for a folder that matters too little to complain about."""
        try:
            return tuple(self.list(path))
        except OSError:
            return ()

    def configuration(self, folder: str, suffix: str) -> str:
        """The text of all files in a folder such as modprobe.d, with continued lines joined.

        A file in /etc hides a package's of the same name.
        """
        files: dict[str, str] = {}
        for prefix in _CONFIGURED_IN:
            for name in self.names_in(f"{prefix}/{folder}"):
                if name.endswith(suffix):
                    files.setdefault(name, f"{prefix}/{folder}/{name}")
        return "\n".join(self.text(files[name]) for name in sorted(files)).replace("\\\n", "")

    def has(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        try:
            return os.path.lexists(self.on_disk(folder) / name)
        except OSError:
            return False

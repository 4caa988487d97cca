# SPDX-License-Identifier: GPL-2.0-only
"""Where our own files live, and replacing any file whole. For a user's path, see paths."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nostall import resources

_ACL = "system.posix_acl_access"
# These vouch for the old content.
_OF_THE_CONTENT = {"security.capability", "security.evm", "security.ima"}


class Metadata(NamedTuple):
    """None leaves what a new file gets."""

    mode: int | None = None
    owner: tuple[int, int] | None = None
    attributes: Mapping[str, bytes] | None = None  # the extended ones, such as an ACL or a label


AS_NEW = Metadata()


def data_dir() -> Path:
    """`resources.shipped`, for a program that needs it on disk."""
    return resources.on_disk(resources.shipped())


def cache_dir() -> Path:
    if chosen := os.environ.get("NOSTALL_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "nostall"


def metadata_of(file: Path) -> Metadata:
    """What the file's replacement must keep."""
    if not file.exists():
        return AS_NEW
    status = file.stat()
    return Metadata(stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid), _attributes(file))


def _attributes(file: Path | int) -> dict[str, bytes]:
    found = {}
    with contextlib.suppress(OSError):  # the file system may have none
        for name in set(os.listxattr(file)) - _OF_THE_CONTENT:
            with contextlib.suppress(OSError):
                found[name] = os.getxattr(file, name)
    return found


def set_metadata(descriptor: int, wanted: Metadata) -> None:
    """Only where it differs: some file systems refuse to set even what they show."""
    present = os.fstat(descriptor)
    if wanted.owner and wanted.owner != (present.st_uid, present.st_gid):
        os.fchown(descriptor, *wanted.owner)
    if wanted.attributes is not None:
        _set_attributes(descriptor, wanted.attributes)
    if wanted.mode is not None and wanted.mode != stat.S_IMODE(os.fstat(descriptor).st_mode):
        os.fchmod(descriptor, wanted.mode)


def _set_attributes(descriptor: int, wanted: Mapping[str, bytes]) -> None:
    present = _attributes(descriptor)
    for name, value in wanted.items():
        if name != _ACL and value != present.get(name):
            # A label that is not ours to set stays as the folder gives it.
            with contextlib.suppress(PermissionError):
                os.setxattr(descriptor, name, value)
    # Last, since it can take away our right to set the others.
    if _ACL in wanted:
        os.setxattr(descriptor, _ACL, wanted[_ACL])
    elif _ACL in present:
        os.removexattr(descriptor, _ACL)


@contextlib.contextmanager
def beside(file: Path, name: str | None = None) -> Iterator[Path]:
    """A free name from which to rename over `file`. Whatever has it afterwards is removed.

    A caller that holds a lock gives a fixed `name`, and so removes what a killed run left.
    """
    # Nobody can guess this name, and it fits however long the file's own is.
    partial = file.with_name(name or f".nostall.{os.urandom(8).hex()}.partial")

    def clear() -> None:
        if os.path.lexists(partial):
            partial.unlink()

    clear()
    try:
        yield partial
    finally:
        clear()


def create(file: Path, content: bytes, metadata: Metadata, *, durable: bool = False) -> None:
    """Nobody whom the metadata keeps out can open it meanwhile."""
    mode = 0o666 if metadata.mode is None else 0o600
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as opened:
        opened.write(content)
        opened.flush()
        set_metadata(opened.fileno(), metadata)
        if durable:
            os.fsync(opened.fileno())


def write_atomically(path: Path, content: bytes, metadata: Metadata = AS_NEW) -> None:
    """Readers, and the next run after a kill, see the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with beside(path) as partial:
        create(partial, content, metadata)
        partial.replace(path)


def write_if_changed(path: Path, content: bytes) -> None:
    """Leave an unchanged file's time alone, so that make does not rebuild from it."""
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)


def draft_of(file: Path) -> Path:
    """Hidden, so that no boot loader lists it."""
    return file.with_name(f".nostall-{file.name}")


def duplicate(file: Path, copy: Path) -> None:
    """It appears whole, and takes no room where the file system has links."""
    with beside(copy, draft_of(copy).name) as draft:
        try:
            os.link(file, draft)
        except OSError:
            draft.touch(0o600)  # it may hold keys
            shutil.copy2(file, draft)
        os.sync()
        draft.replace(copy)


def last_lines(path: Path, count: int) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-count:])

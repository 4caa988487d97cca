# SPDX-License-Identifier: GPL-2.0-only
"""Reading and writing a path that a user gave. Every command does it here.

`-` is standard input or output. Pipes and devices are read and written as they are. A file, or
a link's target, is replaced atomically, and keeps its mode and owner.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nostall import files, streams
from nostall.errors import NostallError
from nostall.text import printable
from nostall.units import show_bytes

STANDARD = Path("-")
MAX_LINKS = 40

_REASONS = {
    errno.ENOENT: "it does not exist",
    errno.ELOOP: "its links form a loop",
    errno.EISDIR: "it is a folder",
    errno.ENOTDIR: "a part of its path is not a folder",
}


class PathError(NostallError):
    """Names the path as the user gave it, escaped."""

    def __init__(self, verb: str, path: Path, reason: str, remedy: str = "") -> None:
        self.cause = printable(f"cannot {verb} {path}, as {reason}")
        super().__init__(f"{self.cause}: {remedy or 'name another path'}")


class TooLargeError(PathError):
    pass


@contextlib.contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Tell of a failure by the user's own path, not by a link's target or a temporary file."""
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, f'the system says "{error.strerror}"')
        raise PathError(verb, path, reason) from error


def given(text: str) -> Path:
    """pathlib would shorten `./-`, which is a file, to `-`."""
    path = Path(text)
    return path.absolute() if path == STANDARD and text != "-" else path


def is_nameless(path: Path) -> bool:
    """Standard input, or the shell's <(...)."""
    return str(path) in ("-", "/dev/stdin") or str(path.parent) in ("/dev/fd", "/proc/self/fd")


def read(path: Path, limit: int) -> bytes:
    """Refuses more than `limit` bytes, without reading the rest."""
    standard = path == STANDARD
    with explained("read", path), open(0 if standard else path, "rb", closefd=not standard) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise TooLargeError("read", path, f"it is over {show_bytes(limit)}", "name a smaller file")
    return content


def is_stream(path: Path) -> bool:
    """Whether what is written there passes through, and so cannot be read back or rewritten."""
    if path == STANDARD:
        return True
    with explained("write", path):
        return _passes_through(_follow(path))


def check_writable(path: Path) -> None:
    """Fail now, not after long work. Changes nothing, and opens no FIFO or device."""
    if path == STANDARD:
        return
    with explained("write", path):
        target = _follow(path)
        if target.is_dir():
            raise OSError(errno.EISDIR, "")
        if _passes_through(target):
            target.stat()
            if not _is_our_descriptor(target) and not os.access(target, os.W_OK):
                raise PathError("write", path, "you have no permission to")
        else:
            _check_replaceable(path, target)


def refuse_planted(path: Path) -> None:
    """For a file that is rewritten by other means than `write`."""
    with explained("write", path):
        _follow(path)


def write(path: Path, content: bytes) -> None:
    """Folders on the way are made."""
    if path == STANDARD:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
        return
    check_writable(path)
    with explained("write", path):
        target = _follow(path)
        if _passes_through(target):
            _write_through(target, content)
        else:
            files.write_atomically(target, content, files.metadata_of(target))


def _check_replaceable(path: Path, target: Path) -> None:
    # Only trying tells: os.access() lets root write in /proc.
    folder = next(each for each in target.parents if each.exists())
    with contextlib.ExitStack() as stack:
        try:
            # On 9p, a file with no name cannot be given a mode.
            trial = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix="."))
        except OSError as error:
            reason = f"no file can be made in {folder} ({error.strerror})"
            raise PathError("write", path, reason) from None
        if target.exists():
            try:
                files.set_metadata(trial.fileno(), files.metadata_of(target))
            except PermissionError:
                reason = "only root can replace it and keep its owner and group"
                raise PathError("write", path, reason, "remove it first") from None


def _write_through(target: Path, content: bytes) -> None:
    if _is_our_descriptor(target):
        sys.stdout.flush()
        descriptor = os.dup(int(target.name))
    else:
        descriptor = os.open(target, os.O_WRONLY | os.O_NOCTTY | os.O_NOFOLLOW)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
    except BrokenPipeError:
        raise SystemExit(streams.CLOSED_PIPE_STATUS) from None


def _passes_through(target: Path) -> bool:
    return _is_our_descriptor(target) or (target.exists() and not target.is_file())


def _is_our_descriptor(target: Path) -> bool:
    """/dev/stdout and >(...) lead here. Replacing the file behind one would undo a `>>`."""
    return target.parent == Path("/proc/self/fd").resolve()


def _follow(path: Path) -> Path:
    """As `Path.resolve`, but with a look at who made each link."""
    done, waiting, links = Path("/"), list(reversed(path.absolute().parts)), 0
    while waiting:
        part = waiting.pop()
        step = done.parent if part == ".." else done / part
        try:
            status = step.lstat()
        except FileNotFoundError:
            status = None
        if not status or not stat.S_ISLNK(status.st_mode):
            done = step
        elif not waiting and _is_our_descriptor(step):
            return step
        elif (links := links + 1) > MAX_LINKS:
            raise OSError(errno.ELOOP, "")
        elif _may_be_planted(status, done.stat()):
            reason = f"{step} is another user's link in a shared folder"
            raise PathError("write", path, reason, "remove the link, or name its target")
        else:
            waiting += reversed(step.readlink().parts)
    return done


def _may_be_planted(link: os.stat_result, folder: os.stat_result) -> bool:
    """Wider than fs.protected_symlinks: root writes metrics in a folder that an exporter owns."""
    trusted = {"0", str(os.geteuid()), os.environ.get("SUDO_UID")}
    shared = str(folder.st_uid) not in trusted or folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return bool(shared) and str(link.st_uid) not in trusted

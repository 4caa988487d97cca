# SPDX-License-Identifier: GPL-2.0-only
"""Reading Linux source, from a tree or a tarball."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.kernel.patchset import OPTIONAL_FOLDERS
from nostall.text import decode


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def release_of(tree: Path, source: Path | None = None) -> tuple[int, int, int]:
    """The version of the kernel in `tree`. An error names `source`, if it came from that."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    version = re.search(r"(?m)^VERSION = (\d+)\nPATCHLEVEL = (\d+)$(?:\nSUBLEVEL = (\d+))?", text)
    if not version:
        wanted = "the tree's top folder" + (", or a tarball of that folder" if source else "")
        raise NostallError(f"{source or tree} is not Linux source: give {wanted}")
    return int(version[1]), int(version[2]), int(version[3] or 0)


def release_in(source: Path) -> tuple[int, int, int]:
    """The version of a tree or a tarball, which is read only as far as its Makefile."""
    if source.is_dir():
        return release_of(source, source)
    with tempfile.TemporaryDirectory() as scratch:
        _untar(source, ["Makefile"], Path(scratch), "--occurrence=1")
        return release_of(Path(scratch), source)


def absent_folders(tree: Path) -> tuple[str, ...]:
    return tuple(name for name in OPTIONAL_FOLDERS if not (tree / name).is_dir())


def read(tree: Path, names: Iterable[str]) -> dict[str, str]:
    """Those of the files that exist."""
    return {name: decode((tree / name).read_bytes()) for name in names if (tree / name).is_file()}


def extract(source: Path, names: Sequence[str], destination: Path) -> None:
    """Copy the Makefile, and those of some files or folders that `source` has."""
    destination.mkdir(parents=True, exist_ok=True)
    names = ["Makefile", *names]
    if source.is_dir():
        for name in names:
            if (source / name).is_dir():
                shutil.copytree(source / name, destination / name, dirs_exist_ok=True)
            elif (source / name).is_file():
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, destination / name)
    else:
        _untar(source, names, destination)
    release_of(destination, source)


def unpack(source: Path, destination: Path) -> None:
    """All of a tree or a tarball. `destination` must not exist."""
    if source.is_dir():
        if destination.resolve().is_relative_to(source):
            raise NostallError(f"{destination} is inside the source {source}: keep them apart")
        shutil.copytree(source, destination, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:
        destination.mkdir(parents=True)
        _untar(source, [], destination)


def _files_of(source: Path) -> Iterator[Path]:
    if source.is_file():
        yield source
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = sorted(set(subfolders) - {".git"})
        yield from (Path(folder, name) for name in sorted(names))


def fingerprint(source: Path) -> str:
    """It changes when the tarball, or any file in the tree, does."""
    digest = hashlib.sha256()
    for path in _files_of(source):
        status = path.lstat()
        digest.update(os.fsencode(f"{path}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()


def _untar(tarball: Path, names: Sequence[str], destination: Path, *options: str) -> None:
    try:
        process.run(
            *("tar", "--extract", "--strip-components=1", "--no-same-owner", *options),
            *(f"--file={tarball.resolve()}", f"--directory={destination}"),
            *("--wildcards", "--no-wildcards-match-slash", *(f"*/{name}" for name in names)),
            env={"XZ_OPT": "--threads=0"},
        )
    except process.CommandError as error:
        if "Not found in archive" not in str(error):
            raise NostallError(f"{error}\nGive a kernel tree, or a tarball of one.") from None

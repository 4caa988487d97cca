# SPDX-License-Identifier: GPL-2.0-only
"""Keeping a pass for as long as nothing that it depends on has changed."""

import dataclasses
import hashlib
import json
import os
import sys
from importlib import metadata
from pathlib import Path

from nostall import process
from nostall.files import cache_dir, write_atomically
from nostall.lab import source
from nostall.lab.suite.outcome import Outcome
from nostall.lab.suite.stages import Stage

FORMAT_VERSION = 1


def _stamp(path: Path) -> str:
    status = path.lstat()
    return f"{status.st_size} {status.st_mtime_ns}"


def machine() -> list[object]:
    """Debian's list of packages covers the libraries. Elsewhere, only the programs are seen."""
    folders = map(Path, f"{os.defpath}:/usr/local/bin:{process.SYSTEM_PATH}".split(":"))
    return [
        process.find("dpkg-query") and process.run("dpkg-query", "--show"),
        sorted((str(program), _stamp(program)) for each in folders for program in each.glob("*")),
        sorted(f"{each.name} {each.version}" for each in metadata.distributions()),
        *(sys.version, os.geteuid(), os.environ.get("NOSTALL_ACCEL")),
    ]


def key(stage: Stage, own_source: Path | None) -> str:
    """Of the clone in the working directory, with its uncommitted and new files."""
    listing = process.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = [
        (name, Path(name).stat().st_mode, hashlib.sha256(Path(name).read_bytes()).hexdigest())
        for name in sorted(set(listing.split("\0")))
        if Path(name).is_file() and not name.startswith(stage.unread)
    ]
    kernel = own_source and source.identity(own_source)
    everything = FORMAT_VERSION, stage.make, files, machine(), kernel
    return hashlib.sha256(repr(everything).encode()).hexdigest()


def _downloads(stage: Stage) -> dict[str, str]:
    """Debian's kernels. The stage itself may fetch them, so they cannot be in its key."""
    series = stage.series or "*"
    patterns = f"sources/linux-source-{series}.tar.xz", f"builds/{series}-debian/image/bzImage"
    return {str(path): _stamp(path) for pattern in patterns for path in cache_dir().glob(pattern)}


def _record(key: str) -> Path:
    return cache_dir() / "suite" / f"{key}.json"


def keep(stage: Stage, key: str, outcome: Outcome) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "downloads": _downloads(stage),
        "outcome": dataclasses.asdict(outcome),
    }
    write_atomically(_record(key), json.dumps(record).encode())


def find(stage: Stage, key: str) -> Outcome | None:
    try:
        record = json.loads(_record(key).read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return None
    unchanged = record["downloads"].items() <= _downloads(stage).items()
    return Outcome(**record["outcome"]) if unchanged else None

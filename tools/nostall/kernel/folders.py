# SPDX-License-Identifier: GPL-2.0-only
"""The folders of patch files, one for each series."""

from __future__ import annotations

from pathlib import Path

from nostall.errors import NostallError
from nostall.files import data_dir
from nostall.kernel import manifest

DEFAULT_SERIES = "6.12"
# The manifest's features, for a command line that is set up before anything is read.
SUBSYSTEMS = ("tcp", "dm-crypt")
ON_REQUEST = ("aesni",)


def shipped() -> list[str]:
    return sorted(manifest.load().series, key=_age)


def _age(series: str) -> int:
    major, minor = map(int, series.split("."))
    # A major version lasts about twenty releases.
    return major * 20 + minor


def nearest(major: int, minor: int) -> str:
    return min(shipped(), key=lambda name: abs(_age(name) - _age(f"{major}.{minor}")))


def series_dir(series: str) -> Path:
    manifest.load().series_named(series)
    return data_dir() / "patches" / series


def patches_in(folder: Path) -> list[Path]:
    """The patches that a folder's quilt-style `series` file lists, in order."""
    listing = folder / "series"
    patches = []
    for line in listing.read_text("utf-8-sig", errors="replace").splitlines():
        if name := line.partition("#")[0].strip():
            if not (folder / name).is_file():
                raise NostallError(f"{listing} lists {name!r}, which is not there: fix that line")
            patches.append(folder / name)
    return patches

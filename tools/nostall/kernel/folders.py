# SPDX-License-Identifier: GPL-2.0-only
"""The patch series that the project ships."""

import re
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import data_dir

DEFAULT_SERIES = "6.12"
# The releases on which the guest tests have passed.
TESTED_RELEASES = ("6.1.195", "6.12.122", "7.3.8")
# Each has patches of its own, which apply without the other's.
SUBSYSTEMS = ("tcp", "dm-crypt")


def shipped() -> list[str]:
    return sorted((path.parent.name for path in data_dir().glob("patches/*/series")), key=_age)


def _age(series: str) -> int:
    major, minor = map(int, series.split("."))
    # A major version lasts about twenty releases.
    return major * 20 + minor


def nearest(major: int, minor: int) -> str:
    return min(shipped(), key=lambda name: abs(_age(name) - _age(f"{major}.{minor}")))


def series_dir(series: str) -> Path:
    if series not in shipped():
        raise NostallError(f"no patches for kernel {series!r}: choose {' or '.join(shipped())}")
    return data_dir() / "patches" / series


def patches_for(series: str, subsystem: str) -> list[Path]:
    return [p for p in patches_in(series_dir(series)) if re.match(rf"\d+-{subsystem}-", p.name)]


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


def touched_files(patch: Path) -> set[str]:
    headers = re.findall(
        r"^diff --git a/(\S+) b/(\S+)\r?$", patch.read_text(errors="replace"), re.MULTILINE
    )
    if not headers:
        raise NostallError(
            f"{patch} is not in git's format: write it with `nostall kernel refresh`"
        )
    return {name for header in headers for name in header}

# SPDX-License-Identifier: GPL-2.0-only
"""Reading Linux source, from a tree or a tarball."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from nostall import process
from nostall.errors import NostallError


def release_of(tree: Path, source: Path | None = None) -> tuple[int, int, int]:
    """The version of the kernel in `tree`. An error names `source`, if it came from that."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    version = re.search(r"(?m)^VERSION = (\d+)\nPATCHLEVEL = (\d+)$(?:\nSUBLEVEL = (\d+))?", text)
    if not version:
        wanted = "the tree's top folder" + (", or a tarball of that folder" if source else "")
        raise NostallError(f"{source or tree} is not Linux source: give {wanted}")
    return int(version[1]), int(version[2]), int(version[3] or 0)


def extract(source: Path, names: Sequence[str], destination: Path) -> None:
    """Copy the Makefile, and those of some files or folders that `source` has."""
    destination.mkdir(parents=True, exist_ok=True)
    names = ["Makefile", *names]
    if source.is_dir():
        for name in names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            if (source / name).is_dir():
                shutil.copytree(source / name, destination / name, dirs_exist_ok=True)
            elif (source / name).is_file():
                shutil.copyfile(source / name, destination / name)
    else:
        try:
            process.run(
                *("tar", "--extract", "--strip-components=1", "--no-same-owner"),
                *(f"--file={source.resolve()}", f"--directory={destination}"),
                *("--wildcards", "--no-wildcards-match-slash", *(f"*/{name}" for name in names)),
                env={"XZ_OPT": "--threads=0"},
            )
        except process.CommandError as error:
            if "Not found in archive" not in str(error):
                raise NostallError(f"{error}\nGive a kernel tree, or a tarball of one.") from None
    release_of(destination, source)

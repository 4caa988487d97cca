# SPDX-License-Identifier: GPL-2.0-only
"""The files that the profiles, paths and folders on a command line stand for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nostall import paths
from nostall.errors import NostallError
from nostall.progress import say
from nostall.sysctl.files import profiles, sources
from nostall.sysctl.files.sources import File

# What comes through a pipe has no name, and needs one to be sorted and installed by.
PIPED_NAME = "80-nostall-piped{}.conf"


def read_files(given: Iterable[str]) -> list[File]:
    """Each once, since a pipe can be read only once."""
    files: dict[Path, File] = {}
    for text in dict.fromkeys(given):
        for file in _files_of(text, sum(bool(each.piped_as) for each in files.values())):
            files[Path(file.path).absolute()] = file
    return list(files.values())


def _files_of(text: str, pipes_before: int) -> Iterator[File]:
    if not text:
        raise NostallError("the path '' is empty: name a profile, a file or a folder")
    if text in profiles.FILE_NAMES:
        if os.path.lexists(text):
            say(f"Using the profile {text}. For the file or folder of that name, write ./{text}.")
        yield from (File(str(file), file.read_bytes()) for file in profiles.files_of(text))
    elif paths.is_nameless(path := paths.given(text)):
        name = PIPED_NAME.format(pipes_before + 1 if pipes_before else "")
        yield sources.read_given(path)._replace(piped_as=name)
    elif os.path.isdir(path):  # noqa: PTH112
        yield from _in_folder(path)
    else:
        yield from (sources.read_given(Path(str(file))) for file in profiles.files_of(text))


def _in_folder(folder: Path) -> list[File]:
    with paths.explained("read", folder):
        found = [p for p in folder.iterdir() if p.suffix == ".conf" and not p.name.startswith(".")]
    if not found:
        raise paths.PathError("read", folder, "it is a folder with no *.conf file")
    return sources.in_boot_order(map(sources.read_found, found))

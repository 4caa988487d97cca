# SPDX-License-Identifier: GPL-2.0-only
"""The files that the profiles, paths, folders and settings on a command line stand for."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nostall import hiding, paths
from nostall.errors import NostallError
from nostall.progress import say
from nostall.sysctl import keys
from nostall.sysctl.files import profiles, sources, syntax
from nostall.sysctl.files.sources import File
from nostall.sysctl.keys import names
from nostall.text import encode, quoted

# What comes through a pipe has no name, and needs one to be sorted and exported by.
PIPED_NAME = "80-nostall-piped{}.conf"


# Stands for a file's name in a finding about a KEY=VALUE, whose number stands for the line's.
SETTINGS = "setting"


def read_files_and_settings(words: Sequence[str]) -> list[File]:
    """What `apply` takes. All KEY=VALUE words make one file, which has no name, like a pipe."""
    settings = [word for word in words if "=" in word and not _is_path(word)]
    others = [word for word in words if word not in settings]
    for word in others:
        known = word in profiles.FILE_NAMES or _is_path(word)
        if not known and (settings or keys.lookup(names.to_path(word))):
            raise NostallError(
                f"{quoted(hiding.hide_in_file(word))} is no file, profile or KEY=VALUE. Write each "
                "setting as one word, in quotes if it has spaces: "
                "'net.ipv4.tcp_wmem=4096 16384 8388608'"
            )
    return [*read_files(others), *([file_of_settings(settings)] if settings else [])]


def _is_path(word: str) -> bool:
    return word == "-" or os.path.lexists(word)


def file_of_settings(settings: Iterable[str]) -> File:
    lines = []
    for setting in settings:
        name, _, value = (part.strip(" \t\r\n") for part in setting.partition("="))
        if name[:1] in "#;" or syntax.LINE_END.search(name + value):
            raise NostallError(
                f"{quoted(hiding.hide_in_file(setting))} is not one setting. Begin it with a key, "
                "and give each KEY=VALUE as a word of its own"
            )
        lines.append(f"{name} = {value}\n")
    return File(SETTINGS, encode("".join(lines)), piped_as=PIPED_NAME.format("_settings"))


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

# SPDX-License-Identifier: GPL-2.0-only
"""What TuneD's profiles set, as TuneD 2.20 and 2.25 read them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.files import syntax
from nostall.sysctl.files.root import Root
from nostall.sysctl.keys import names

# 2.23 moved the profiles, except on EL 9. The first folder wins.
_OLD_FOLDERS = ("/etc/tuned", "/usr/lib/tuned")
_NEW_FOLDERS = ("/etc/tuned/profiles", "/usr/lib/tuned/profiles")
_MAX_PROFILES = 64
_TRUE = ("1", "true", "True")


class TunedValue(NamedTuple):
    value: str
    profile: str
    file: str = ""
    line: int = 1


class Profiles(NamedTuple):
    settings: Mapping[str, TunedValue] = {}
    reapplies: bool = False  # whether TuneD then loads the files in /etc and /run once more
    misplaced: Sequence[tuple[str, str]] = ()  # a profile that is not found, and where it should be
    not_reapplied: Sequence[str] = ()  # patterns of keys that it then leaves out, from 2.27


Units = dict[str, dict[str, TunedValue]]


def read(root: Root, active: Sequence[str]) -> Profiles:
    main = root.text("/etc/tuned/tuned-main.conf")
    folders = _folders(root, main)
    units: Units = {}
    seen: set[str] = set()
    for name in active:
        _load(root, folders, name, units, seen)
    misplaced = [
        (file, f"{folders[0]}/{name}")
        for name in active
        if not any(root.has(f"{folder}/{name}/tuned.conf") for folder in folders)
        for file in (f"{each[0]}/{name}/tuned.conf" for each in (_OLD_FOLDERS, _NEW_FOLDERS))
        if root.has(file)
    ]
    settings: dict[str, TunedValue] = {}
    kinds = set()
    for section, options in units.items():
        flat = {option: given.value for option, given in options.items()}
        # A section for certain hardware, such as ThunderX, is taken not to apply.
        if flat.get("enabled", "1") in _TRUE and not {"cpuinfo_regex", "uname_regex"} & set(flat):
            kinds.add(kind := flat.get("type", section))
            settings.update(_keys(kind, options))
    off = re.search(r"(?im)^reapply_sysctl\s*=\s*(0|n|no|f|false)\b", main)
    # The reloading is the sysctl plugin's, so a profile without such a section has none.
    reapplies = "sysctl" in kinds and not off
    excluded = " ".join(re.findall(r"(?m)^reapply_sysctl_exclude[ \t]*=([^#\n]*)", main))
    return Profiles(settings, reapplies, misplaced, re.findall(r"[^,;\s\"']+", excluded))


def _folders(root: Root, main: str) -> Sequence[str]:
    if given := re.search(r"(?m)^profile_dirs[ \t]*=[ \t]*(/.*)", main):
        return re.findall(r"[^,;\s]+", given[1])[::-1]
    if root.has(_NEW_FOLDERS[1]):
        return _NEW_FOLDERS
    if root.has(_OLD_FOLDERS[1]):
        return _OLD_FOLDERS
    return _NEW_FOLDERS[0], _OLD_FOLDERS[0]


def _keys(kind: str, options: Mapping[str, TunedValue]) -> Iterator[tuple[str, TunedValue]]:
    for option, given in options.items():
        if kind == "sysctl" and "." in option:
            path = names.to_path(option)
            yield path, given._replace(value=syntax.hidden_value(option, given.value))
        elif kind == "vm" and option.startswith("dirty_"):
            name = option.replace("bytes", "ratio") if given.value.endswith("%") else option
            yield f"vm/{name}", given._replace(value=given.value.removesuffix("%"))


def _load(root: Root, folders: Sequence[str], name: str, units: Units, seen: set[str]) -> None:
    import configparser

    # A profile in /etc can include the vendor's profile of the same name.
    files = (f"{folder}/{name.removeprefix('-')}/tuned.conf" for folder in folders)
    file = next((file for file in files if file not in seen and root.has(file)), None)
    if not file or len(seen) >= _MAX_PROFILES:
        return
    seen.add(file)
    profile = configparser.RawConfigParser(
        delimiters="=", inline_comment_prefixes="#", strict=False
    )
    profile.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        profile.read_string(text := root.text(file))
    except configparser.Error:
        return  # TuneD cannot load it either
    for included in re.findall(r"[^,;\s]+", profile.get("main", "include", fallback="")):
        _load(root, folders, included, units, seen)
    numbers = {line.partition("=")[0].strip(): n for n, line in enumerate(text.split("\n"), 1)}
    for section in profile.sections():
        options = profile[section]
        if options.get("replace") in _TRUE:
            units.pop(section, None)
        unit = units.setdefault(section, {})
        for dropped in re.findall(r"[^,;\s]+", options.get("drop", "")):
            unit.pop(dropped, None)
        for option, value in options.items():
            words = " ".join(value.strip('"').split())
            unit[option] = TunedValue(words, name, file, numbers.get(option, 1))

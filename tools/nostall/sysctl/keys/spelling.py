# SPDX-License-Identifier: GPL-2.0-only
"""Which key a wrong name was meant to be."""

from __future__ import annotations

import functools
import re

from nostall.sysctl import keys
from nostall.sysctl.keys import names

# We know every key here, so a looser likeness is still evidence of a slip.
_COMPLETE = ("net/core/", "net/ipv4/tcp_")
# Folders between which a key is often misplaced, and which share no names.
_NEIGHBOURS = ("", "net", "net/core", "net/ipv4", "net/ipv4/tcp", "vm", "fs", "kernel")
_LONGEST_NAME = 80
_WELL_FORMED = re.compile(r"[!-~]+/[!-~]+")


def is_malformed(path: str) -> bool:
    """No kernel has a key of this name."""
    if (interface := keys.interface_of(path)) and interface.isprintable():
        path = path.replace(interface, re.sub(r"[^ -~]", "_", interface))
    return not _WELL_FORMED.fullmatch(path) or ".." in path.split("/") or path[0] in "\"'`-"


def visible_part(path: str) -> str:
    """The name in a line that holds more, such as a byte-order mark or `sysctl -w`."""
    words = re.findall(r"[\w./*-]+", "".join(c for c in path if c.isprintable()))
    return max(words, key=len, default="")


@functools.lru_cache(maxsize=1 << 16)
def intended(path: str) -> str | None:
    """The known key that an unknown name is surely a slip for."""
    if len(path) > _LONGEST_NAME:
        return None
    if interface := keys.interface_of(path):
        stand_in = "/all/" if "/ipv" in path and "/conf/" in path else "/lo/"
        found = _slip(path.replace(f"/{interface}/", stand_in, 1))
        return found.replace(stand_in, f"/{interface}/", 1) if found else None
    if "/neigh/all/" in path and keys.lookup(meant := path.replace("/all/", "/default/")):
        return meant
    return _slip(path)


def _slip(path: str) -> str | None:
    plain = _plain(path).removeprefix("proc/sys/")
    folder, _, leaf = plain.rpartition("/")
    exact, by_leaf, near = _indexes()
    if plain in exact:
        return exact[plain]
    if folder in _NEIGHBOURS or (folder == "net/ipv6" and leaf.startswith("tcp_")):
        for name in (leaf, f"tcp_{leaf}"):
            if name in by_leaf:
                return by_leaf[name]
    for variant in (plain, *_without_one(plain)):
        # Real keys differ by a digit too: ipv4 and ipv6, gc_thresh1 and gc_thresh2.
        found = near.get(variant)
        if found and _digits(plain) in (_digits(found), ""):
            return found
    return _closest(plain) if plain.startswith(_COMPLETE) else None


def _closest(plain: str) -> str | None:
    import difflib

    folder, _, leaf = plain.rpartition("/")
    # Comparing only with names that start alike keeps a file of many unknown keys quick.
    start = f"{folder}/{leaf[: 6 if leaf.startswith('tcp_') else 2]}"
    alike = [name.rpartition("/")[2] for name in _by_start().get(start, ())]
    found = difflib.get_close_matches(leaf, alike, n=1, cutoff=0.87)
    return f"{folder}/{found[0]}" if found else None


@functools.cache
def _by_start() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in keys.paths_in(keys.NEWEST):
        for folder in _COMPLETE:
            if path.startswith(folder):
                groups.setdefault(path[: len(folder) + 2], []).append(path)
    return groups


def _plain(path: str) -> str:
    return names.to_path(path.lower().replace("-", "_").replace(".", "/"))


def _digits(path: str) -> str:
    return re.sub(r"\D", "", path)


def _without_one(text: str) -> list[str]:
    return [text[:at] + text[at + 1 :] for at in range(len(text))]


@functools.cache
def _indexes() -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Two names are one slip apart if dropping at most a character from each makes them equal."""
    exact = {_plain(path): path for path in keys.paths_in(keys.NEWEST)}
    by_leaf = {
        plain.rpartition("/")[2]: path
        for plain, path in exact.items()
        if plain.rpartition("/")[0] in _NEIGHBOURS
    }
    near = {variant: path for plain, path in exact.items() for variant in _without_one(plain)}
    return exact, by_leaf, near | exact

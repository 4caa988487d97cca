# SPDX-License-Identifier: GPL-2.0-only
"""A key's two spellings, and patterns. Inside the package a key is its path under /proc/sys."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable

_SWAP = str.maketrans("./", "/.")
_PATTERN = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([^{}]*)\}")
MAX_ALTERNATIVES = 1024

# The names in a folder under /proc/sys; none for a key or for what does not exist.
Listing = Callable[[str], Collection[str]]


def spelled_path(name: str) -> str:
    """If the first separator is a dot, dots and slashes swap: eth0/100 is the VLAN eth0.100."""
    dot, slash = name.find("."), name.find("/")
    return name.translate(_SWAP) if dot >= 0 and not 0 <= slash < dot else name


def simplified(path: str) -> str:
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def to_path(name: str) -> str:
    return simplified(spelled_path(name))


def dotted(path: str) -> str:
    return path.translate(_SWAP)


def is_pattern(path: str) -> bool:
    return bool(_PATTERN.search(path))


def alternatives(pattern: str) -> list[str]:
    """Expand {a,b}, as systemd does in a pattern and procps does not."""
    done: list[str] = []
    waiting = [pattern]
    for _ in range(MAX_ALTERNATIVES):
        if not waiting:
            break
        if found := _BRACES.search(text := waiting.pop()):
            choices = reversed(found[1].split(",")[:MAX_ALTERNATIVES])
            waiting += [text[: found.start()] + c + text[found.end() :] for c in choices]
        else:
            done.append(text)
    return done


def expand(pattern: str, listing: Listing) -> tuple[str, ...]:
    """The keys that match, in the order in which the loaders write them."""
    paths = [""]
    for part in pattern.split("/"):
        paths = [
            f"{folder}/{name}" if folder else name
            for folder in paths
            for name in _matching(part, listing(folder))
        ]
    return tuple(path for path in paths if not listing(path))


def _matching(part: str, names: Collection[str]) -> list[str]:
    if names and is_pattern(part):
        return sorted(fnmatch.filter(names, part.replace("[^", "[!")))
    return [part] if part in names else []


def listing_of(paths: Iterable[str]) -> Listing:
    folders: dict[str, set[str]] = {}
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            folders.setdefault(path, set()).add(name)
    return lambda folder: folders.get(folder, ())

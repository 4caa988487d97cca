# SPDX-License-Identifier: GPL-2.0-only
"""The one source of the patches, and reading it. docs/maintainers/patches.md has the format."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nostall import resources
from nostall.errors import NostallError
from nostall.text import decode

if TYPE_CHECKING:
    from nostall.resources import Traversable

# Vendors strip these from a tree, and no kernel is built from them.
OPTIONAL_FOLDERS = ("Documentation/", "tools/")


@dataclass(frozen=True)
class Variant:
    """One way to make a hook's edit. Each line begins with a space, + or -, and has no newline."""

    lines: tuple[str, ...]
    # Which lines of the `hooks` file these are, the heading too, counted from 0.
    span: tuple[int, int] = field(default=(0, 0), compare=False, repr=False)

    def text(self, marks: str) -> str:
        return "".join(f"{line[1:]}\n" for line in self.lines if line[0] in marks)

    @property
    def old(self) -> str:
        return self.text(" -")

    @property
    def new(self) -> str:
        return self.text(" +")


@dataclass(frozen=True)
class Hook:
    path: str
    name: str
    variants: tuple[Variant, ...]


@dataclass(frozen=True)
class Patch:
    feature: str
    folder: str
    date: str
    subject: str
    body: str
    files: Mapping[str, str]
    hooks: tuple[Hook, ...]

    @property
    def name(self) -> str:
        return f"{self.feature}/{self.folder}"

    @property
    def slug(self) -> str:
        return self.folder.partition("-")[2]

    def without(self, folders: tuple[str, ...]) -> Patch:
        files = {path: text for path, text in self.files.items() if not path.startswith(folders)}
        hooks = tuple(hook for hook in self.hooks if not hook.path.startswith(folders))
        return replace(self, files=files, hooks=hooks)


def typed_text(file: Traversable) -> str:
    """A file that a person edits, as any editor saves it. Empty if there is none."""
    if not file.is_file():
        return ""
    return io.TextIOWrapper(io.BytesIO(file.read_bytes()), "utf-8-sig", "surrogateescape").read()


def lines_of(text: str) -> list[str]:
    """Kernel source has form feeds, at which str.splitlines() would break."""
    return text.removesuffix("\n").split("\n") if text else []


def is_script(text: str) -> bool:
    """Which new files are executable. A zip or a Debian package loses the mode itself."""
    return text.startswith("#!")


def touched(patches: Iterable[Patch]) -> set[str]:
    return {
        path for patch in patches for path in (*patch.files, *(hook.path for hook in patch.hooks))
    }


def read_patches(feature: str, folder: Traversable) -> list[Patch]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name) if folder.is_dir() else []
    if not (patches := [_read_patch(feature, entry) for entry in entries if entry.is_dir()]):
        raise NostallError(f"{folder} has no patch: restore it")
    return patches


def _read_patch(feature: str, folder: Traversable) -> Patch:
    if not re.fullmatch(r"\d\d-[\w-]+", folder.name):
        raise NostallError(f"{folder} is not a patch's folder: name it NN-slug")
    message, hooks, files = folder / "message", folder / "hooks", folder / "files"
    parts = re.fullmatch(
        r"Date: (.+)\nSubject: (.+(?:\n .+)*)\n(?:\n((?s:.*)))?",
        typed_text(message),
    )
    if not parts:
        raise NostallError(f"{message} must have a Date: line, a Subject: line and a blank line")
    return Patch(
        feature,
        folder.name,
        date=parts[1],
        subject=parts[2].replace("\n", ""),
        body=(parts[3] or "").strip("\n"),
        files=_files_in(files),
        hooks=parse_hooks(typed_text(hooks), str(hooks)),
    )


def _files_in(folder: Traversable) -> dict[str, str]:
    found = sorted(resources.files_below(folder).items()) if folder.is_dir() else []
    # pip compiles every .py file that it installs.
    return {name: decode(content) for name, content in found if "__pycache__/" not in name}


def parse_hooks(text: str, origin: str) -> tuple[Hook, ...]:
    hooks: list[Hook] = []
    for path, name, variant in _hunks(text, origin):
        if not variant.old:
            raise NostallError(
                f"{origin}:{variant.span[0] + 1}: nothing places this hunk: add a line of context"
            )
        if hooks and (hooks[-1].path, hooks[-1].name) == (path, name):
            hooks[-1] = Hook(path, name, (*hooks[-1].variants, variant))
        else:
            hooks.append(Hook(path, name, (variant,)))
    return tuple(hooks)


def _hunks(text: str, origin: str) -> Iterator[tuple[str, str, Variant]]:
    path = name = ""
    body: list[str] = []
    start = end = 0
    for index, line in enumerate(lines_of(text)):
        if name and line.startswith(("--- ", "@@ ")):
            yield path, name, Variant(tuple(body), (start, end))
        if line.startswith("--- "):
            path, name = line[4:].strip(), ""
            if {"", ".", ".."} & set(path.split("/")):
                raise NostallError(f"{origin}:{index + 1}: give a path from the tree's top folder")
        elif line.startswith("@@ ") and path and line[3:].strip():
            name, body, start, end = line[3:].strip(), [], index, index + 1
        elif name and line[:1] in " +-":
            body.append(line or " ")
            end = index + 1
        elif line and not line.startswith("#"):
            raise NostallError(
                f"{origin}:{index + 1}: expected `--- PATH`, then `@@ NAME`, "
                "then lines that begin with a space, + or -"
            )
    if name:
        yield path, name, Variant(tuple(body), (start, end))

# SPDX-License-Identifier: GPL-2.0-only
"""A note in the tree of what is being written, from which a killed run is finished."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from nostall import files, locks
from nostall.errors import NostallError, refuse_newer_format
from nostall.kernel import linux, writing
from nostall.progress import say
from nostall.text import encode

NAME = ".nostall-unfinished"
FORMAT_VERSION = 1


def unfinished(tree: Path) -> dict[str, str | None]:
    """The texts that a killed run was to write, unless the files have moved on since."""
    noted = _load(tree)
    now = linux.read(tree, noted)
    if all(_digest(now.get(name)) in (old, _digest(new)) for name, (old, new) in noted.items()):
        return {name: new for name, (_, new) in noted.items()}
    return {}


def write(tree: Path, texts: Mapping[str, str | None]) -> None:
    """None removes a file. The texts include whatever is wanted of a killed run's."""
    note = tree / NAME
    with (
        locks.held(tree, lambda: say("Waiting for another run on this tree.")),
        files.beside(note, f"{NAME}.partial") as partial,
    ):
        writing.tidy_after_kill(tree, _load(tree))
        if texts:
            now = linux.read(tree, texts)
            noted = {name: (_digest(now.get(name)), text) for name, text in texts.items()}
            document = json.dumps({"format_version": FORMAT_VERSION, "files": noted})
            was_whole = not note.exists()
            try:
                with writing.unchanged_on_failure():
                    files.create(partial, document.encode(), files.AS_NEW, durable=True)
                    partial.replace(note)
                writing.write_all(writing.contents_of(tree, texts))
            except NostallError:
                if was_whole:
                    with contextlib.suppress(OSError):
                        note.unlink()
                raise
        if note.exists():
            note.unlink()


def _load(tree: Path) -> dict[str, tuple[str | None, str | None]]:
    """By name, each file's old digest and new text."""
    if not (note := tree / NAME).is_file():
        return {}
    try:
        document = json.loads(note.read_bytes())
        refuse_newer_format(note, document["format_version"], FORMAT_VERSION)
        return {name: (old, new and str(new)) for name, (old, new) in document["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise NostallError(f"{note} is damaged: delete it, and run this again") from None


def _digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(encode(text)).hexdigest()

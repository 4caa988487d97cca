# SPDX-License-Identifier: GPL-2.0-only
"""Changing our files and the initramfs images together: all of them or none."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall.errors import refuse_newer_format
from nostall.files import Metadata, write_atomically
from nostall.installer import initramfs, places

FORMAT_VERSION = 1


def _missing_folders(files: Iterable[Path]) -> set[Path]:
    return {folder for file in files for folder in file.parents if not folder.exists()}


class Record(NamedTuple):
    # Those that --install made, and that --remove takes away if they are empty.
    made_folders: Sequence[str] = ()
    # The series that the user chose to run the module on, booted by us or not.
    accepted_series: Sequence[str] = ()
    # The digest of the hooks' patches. nostall 0.2.0 wrote none.
    patches: str | None = None


def record() -> Record | None:
    try:
        fields = json.loads(places.RECORD.read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return None
    refuse_newer_format(places.RECORD, fields["format_version"], FORMAT_VERSION)
    return Record(**{name: fields[name] for name in Record._fields if name in fields})


def record_for(files: Iterable[Path], accepted: Iterable[str]) -> bytes:
    old = record() or Record()
    new = Record(
        sorted({*old.made_folders, *map(str, _missing_folders(files))}),
        sorted({*old.accepted_series, *accepted}),
        places.patches_digest(),
    )
    return f"{json.dumps({'format_version': FORMAT_VERSION, **new._asdict()}, indent=2)}\n".encode()


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            folder.rmdir()


def _store(file: Path, content: bytes | None) -> None:
    for left_by_a_kill in file.parent.glob(".nostall.*.partial"):
        left_by_a_kill.unlink()
    if content is None:
        file.unlink(missing_ok=True)
        return
    write_atomically(file, content, Metadata(0o755 if content.startswith(b"#!") else None))


def change(files: Mapping[Path, bytes | None], releases: Sequence[str]) -> None:
    """Write the files in their order, or remove those with None, and make these images again."""
    with contextlib.ExitStack() as undo:
        undo.callback(remove_empty, _missing_folders(files))
        for file, content in files.items():
            undo.callback(_store, file, file.read_bytes() if file.exists() else None)
            _store(file, content)
        with initramfs.drafted(releases):
            undo.pop_all()

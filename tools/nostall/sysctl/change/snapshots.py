# SPDX-License-Identifier: GPL-2.0-only
"""What `undo` needs, kept on disk: one snapshot for each `apply` or `fix`, the newest on top."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nostall import locks
from nostall.errors import NostallError, refuse_newer_format
from nostall.progress import say
from nostall.sysctl.files import disk
from nostall.sysctl.files.disk import Entry
from nostall.sysctl.files.sources import LOCAL_FOLDER
from nostall.sysctl.keys import names

# 2 adds files outside /etc/sysctl.d. Without those it is 1, so that any release can undo it.
FORMAT_VERSION = 2
FOLDER = "/var/lib/nostall/sysctl"
# A snapshot is pending while its apply or its undo is under way.
_NAME = re.compile(r"(\d{6,})(\.pending)?\.json")


class SavedFile(NamedTuple):
    name: str  # in /etc/sysctl.d, or a path from the root
    before: Entry | None
    written_sha256: str


class Snapshot(NamedTuple):
    time: str
    files: Sequence[SavedFile]
    values: Mapping[str, str]
    made_folders: Sequence[str] = ()  # as the host sees them
    command: str = "apply"


def encode(snapshot: Snapshot) -> bytes:
    files = [
        {
            "name": name,
            "before": before
            and before._asdict() | {"content": base64.b64encode(before.content).decode()},
            "written_sha256": digest,
        }
        for name, before, digest in snapshot.files
    ]
    outside = any(file.name.startswith("/") for file in snapshot.files)
    document = {
        "format_version": FORMAT_VERSION if outside or snapshot.command == "fix" else 1,
        "command": snapshot.command,
        "time": snapshot.time,
        "made_folder": LOCAL_FOLDER in snapshot.made_folders,
        "made_folders": snapshot.made_folders,
        "files": files,
        "values": {names.dotted(path): value for path, value in snapshot.values.items()},
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def load(file: Path) -> Snapshot:
    try:
        document = json.loads(file.read_bytes())
        version = document["format_version"]
        refuse_newer_format(file, version, FORMAT_VERSION)
        files = [
            SavedFile(saved["name"], _entry(saved["before"]), saved["written_sha256"])
            for saved in document["files"]
        ]
        values = {names.to_path(key): str(value) for key, value in document["values"].items()}
        outside = any("/" in name and (version == 1 or name[0] != "/") for name, _, _ in files)
        if outside or any(".." in p.split("/") for p in (*values, *(f.name for f in files))):
            raise ValueError("a name leads out of its folder")
        command = str(document.get("command", "apply"))
        made = document.get("made_folders", [LOCAL_FOLDER] if document["made_folder"] else [])
        return Snapshot(document["time"], files, values, list(map(str, made)), command)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise NostallError(
            f"the snapshot {file} is damaged ({error}), and nothing was changed. Restore by "
            "hand what it holds, then delete it"
        ) from None


def _entry(saved: dict[str, Any] | None) -> Entry | None:
    if saved is None:
        return None
    owner = saved["owner"] and (int(saved["owner"][0]), int(saved["owner"][1]))
    content = base64.b64decode(saved["content"], validate=True)
    return Entry(content, saved["link"], int(saved["mode"]), owner)


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[Path]:
    """Yield the snapshots' folder, which nobody else is using. A kill releases it."""
    with contextlib.ExitStack() as stack:
        try:
            disk.make_folders(folder, 0o700)
            waiting = "Waiting for another apply, fix or undo to finish."
            stack.enter_context(locks.held(folder, lambda: say(waiting)))
        except PermissionError:
            raise NostallError(f"no permission to use {folder}: run this as root") from None
        yield folder


def newest(folder: Path) -> Path | None:
    saved = (file for file in folder.iterdir() if _NAME.fullmatch(file.name))
    return max(saved, key=_number, default=None)


def is_pending(file: Path) -> bool:
    return ".pending" in file.name


def save_pending(folder: Path, snapshot: Snapshot) -> Path:
    last = newest(folder)
    file = folder / f"{_number(last) + 1 if last else 1:06}.pending.json"
    disk.write(file, Entry(encode(snapshot), mode=0o600))
    return file


def mark(file: Path, *, pending: bool) -> Path:
    marked = file.replace(file.with_name(f"{_number(file):06}{'.pending' * pending}.json"))
    disk.sync_folder(file.parent)
    return marked


def discard(file: Path) -> None:
    file.unlink()
    disk.sync_folder(file.parent)


def _number(file: Path) -> int:
    return int(file.name.partition(".")[0])

# SPDX-License-Identifier: GPL-2.0-only
"""Saving and loading a result."""

import json
import os
import time
from pathlib import Path
from typing import cast

from nostall.errors import NostallError
from nostall.files import write_atomically
from nostall_bench.records import FORMAT_VERSION, Batches, Record, Result

__all__ = [
    "FORMAT_VERSION",
    "Batches",
    "Record",
    "Result",
    "default_path",
    "load",
    "prepare_path",
    "save",
]

MAX_FILE_BYTES = 64 << 20


def default_path(harness: str) -> Path:
    return Path("results", time.strftime(f"{harness}-%Y%m%d-%H%M%S.json"))


def prepare_path(path: Path) -> Path:
    """Fail before the measurement, not after it, if the result could not be saved."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NostallError(
            f"cannot create {path.parent} ({error.strerror}): change --out"
        ) from None
    if not os.access(path.parent, os.W_OK) or (path.exists() and not path.is_file()):
        raise NostallError(f"cannot save a result as {path}: give --out a file that you may write")
    return path


def save(result: Result, path: Path) -> None:
    write_atomically(path, json.dumps(result, indent=1).encode() + b"\n")


def _printable(record: Record) -> Record:
    """Text from a file must not reach a terminal as control codes."""

    def clean(text: str) -> str:
        return text if text.isprintable() else repr(text)[1:-1]

    return {
        clean(key): clean(value) if isinstance(value, str) else value
        for key, value in record.items()
    }


def load(path: Path) -> Result:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    remedy = "give a file that `nostall bench` wrote"
    if len(content) > MAX_FILE_BYTES:
        raise NostallError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, so not a result: {remedy}")
    try:
        document = json.loads(content, object_hook=_printable)
    except (ValueError, RecursionError) as error:
        raise NostallError(f"{path} is cut short or not JSON ({error}): {remedy}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NostallError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade nostall"
        )
    if version != FORMAT_VERSION or not Result.__required_keys__ <= document.keys():
        raise NostallError(f"{path} is not a benchmark result: {remedy}")
    return cast(Result, document)

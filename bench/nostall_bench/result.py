# SPDX-License-Identifier: GPL-2.0-only
"""Saving and loading a result."""

import json
import time
from pathlib import Path
from typing import Any

from nostall import paths
from nostall.errors import NostallError, refuse_newer_format
from nostall.text import printable, quoted
from nostall_bench import harness, schema
from nostall_bench.records import FORMAT_VERSION, AnyResult, Result

MAX_FILE_BYTES = 64 << 20
# More than that many bytes hold as we write them. Without our layout, they could fill gigabytes.
MAX_VALUES = 6_000_000

Record = dict[str, Any]


def default_path(harness: str) -> Path:
    return Path("results", time.strftime(f"{harness}-%Y%m%d-%H%M%S.json"))


def prepare_path(path: Path, remedy: str = "change --out") -> Path:
    """Fail before the measurement, not after it, if the result could not be saved."""
    try:
        paths.check_writable(path)
    except paths.PathError as error:
        raise NostallError(f"{error.cause}: {remedy}") from None
    return path


def encode(result: AnyResult) -> bytes:
    return json.dumps(result, indent=1).encode() + b"\n"


def save(result: AnyResult, path: Path) -> None:
    paths.write(path, encode(result))


def refusal(path: Path, complaint: str, remedy: str = "") -> NostallError:
    remedy = remedy or "give a file as `nostall bench` wrote it"
    return NostallError(printable(f"{path} {complaint}: {remedy}"))


def load(path: Path) -> AnyResult:
    """Every field is checked here, so nothing later need doubt one."""
    return parse(paths.read(path, MAX_FILE_BYTES), path)


def parse(content: bytes, path: Path) -> AnyResult:
    if sum(map(content.count, b",[{")) > MAX_VALUES:
        raise refusal(path, f"holds over {MAX_VALUES:,} values, so is not a result")
    try:
        document = json.loads(content, object_hook=_made_printable)
    except (ValueError, RecursionError) as error:
        raise refusal(path, f"is cut short or not JSON ({error})") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int):
        refuse_newer_format(printable(str(path)), version, FORMAT_VERSION)
    if version != FORMAT_VERSION or "harness" not in document:
        lacking = "harness" if version == FORMAT_VERSION else f"format_version of {FORMAT_VERSION}"
        raise refusal(path, f"is not a benchmark result, as it has no {lacking}")
    try:
        return _checked(document, path)
    except schema.WrongFieldError as error:
        raise refusal(path, f"is damaged, as {error}") from None


def _made_printable(record: Record) -> Record:
    """Text from a file must not reach a terminal as control codes."""
    return {
        printable(key): printable(value) if isinstance(value, str) else value
        for key, value in record.items()
    }


def _checked(document: Record, path: Path) -> AnyResult:
    saved: AnyResult = schema.read(Result, document)
    if not (maker := harness.every().get(saved["harness"])):
        complaint = f"is from another harness than this release has, {quoted(saved['harness'])}"
        raise refusal(path, complaint, "upgrade nostall")
    maker.settings.of(saved)
    for number, run in enumerate(saved["runs"]):
        schema.read(maker.run, run, "runs", number)
    maker.check(saved)
    return saved

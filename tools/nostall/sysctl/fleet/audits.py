# SPDX-License-Identifier: GPL-2.0-only
"""Reading what `audit --json` printed on each host."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nostall import paths
from nostall.errors import NostallError, refuse_newer_format
from nostall.sysctl.audit.auditing import FORMAT_VERSION
from nostall.sysctl.audit.findings import SEVERITIES
from nostall.text import printable

# Enough for some thousands of hosts in one pipe.
MAX_BYTES = 256 << 20
_SPACE = re.compile(r"\s*")
_REMEDY = "Write it again with `nostall sysctl audit --json`"


class Kind(NamedTuple):
    severity: str
    code: str


class Audit(NamedTuple):
    host: str
    source: str
    kernel: str
    values: Mapping[str, str]  # after the next boot
    findings: Sequence[tuple[Kind, str]]  # each with its key, or else its file


class Unread(NamedTuple):
    file: str
    reason: str


def read(given: Iterable[str]) -> tuple[list[Audit], list[Unread]]:
    """One host that did not answer does not cost the others."""
    audits: list[Audit] = []
    unread = []
    files = {file.absolute(): file for text in given for file in _files_of(text)}
    for file in files.values():
        try:
            for document in _documents(paths.read(file, MAX_BYTES)):
                audits.append(_audit(document, file))
        except paths.PathError as error:
            unread.append(Unread(printable(str(file)), str(error)))
        except ValueError as error:
            unread.append(Unread(printable(str(file)), printable(str(error))))
    if not audits:
        raise NostallError(f"no audit could be read. {unread[0].file}: {unread[0].reason}")
    return _named_apart(audits), unread


def _files_of(text: str) -> list[Path]:
    if not text:
        raise NostallError("the path '' is empty: name a file or a folder")
    if (path := paths.given(text)) == paths.STANDARD or not os.path.isdir(path):  # noqa: PTH112
        return [path]
    with paths.explained("read", path):
        found = [p for p in path.iterdir() if p.suffix == ".json" and not p.name.startswith(".")]
    # Nobody named a FIFO there, so it is not waited for.
    if not (found := sorted(file for file in found if not file.is_fifo())):
        raise paths.PathError("read", path, "it is a folder with no *.json file")
    return found


def _documents(content: bytes) -> Iterator[Any]:
    if not content.strip():
        raise ValueError(f"it is empty, as after a failed command. {_REMEDY}")
    decoder = json.JSONDecoder()
    try:
        text = content.decode(json.detect_encoding(content))
        end = 0
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            document, end = decoder.raw_decode(text, space.end())
            yield document
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error}). {_REMEDY}") from None


def _audit(document: Any, file: Path) -> Audit:
    try:
        refuse_newer_format("it", document["format_version"], FORMAT_VERSION, ValueError)
        findings = [
            (
                Kind(each["severity"], printable(each["code"])),
                printable(each["key"] or each["file"] or ""),
            )
            for each in document["findings"]
        ]
        if any(kind.severity not in SEVERITIES for kind, _ in findings):
            raise TypeError
        values = {
            printable(key): printable(value)
            for key, setting in document["settings"].items()
            if (value := setting["next_boot"]) is not None
        }
        # An image may have no name, and the first release gave none.
        host = printable(document.get("host") or file.name.removesuffix(".json"))
        return Audit(host, printable(str(file)), printable(document["kernel"]), values, findings)
    except (KeyError, TypeError, AttributeError):
        raise ValueError(f"it is not an audit. {_REMEDY}") from None


def _named_apart(audits: list[Audit]) -> list[Audit]:
    """Clones share a name, such as localhost."""
    hosts = Counter(audit.host for audit in audits)
    seen: Counter[str] = Counter()
    named = []
    for audit in audits:
        name = audit.host if hosts[audit.host] == 1 else f"{audit.host} ({audit.source})"
        seen[name] += 1
        named.append(audit._replace(host=name if seen[name] == 1 else f"{name} #{seen[name]}"))
    return sorted(named, key=lambda audit: audit.host)

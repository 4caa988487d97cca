# SPDX-License-Identifier: GPL-2.0-only
"""A waiver, and its two stored forms: a TOML file, or the same in a sysctl file's comments."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nostall import hiding, toml
from nostall.errors import NostallError, refuse_newer_format
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.files import syntax
from nostall.sysctl.files.sources import File
from nostall.sysctl.keys import names, values
from nostall.text import printable, quoted

FORMAT_VERSION = 1
HOST_FILE = "/etc/nostall/waivers.toml"
_HEADING = f"format_version = {FORMAT_VERSION}\n"
# Each line of the document follows this mark, which makes it a comment to the loaders.
MARK = "#nostall:"
_MARKED = re.compile(rb"(?m)^[ \t]*(?:%s(.*)|.*)$" % MARK.encode())


class Subject(NamedTuple):
    """What a waiver and a finding must have in common."""

    code: str
    key: str | None = None
    value: str | None = None
    file: str | None = None  # the name alone, and only where there is no key

    @classmethod
    def of(cls, code: str, key: str | None, value: str | None, file: str | None) -> Subject:
        return cls(
            code,
            key and names.dotted(names.to_path(key)),
            value and syntax.hidden_value(key or "", values.normalised(None, value)),
            None if key or not file else file.rpartition("/")[2],
        )


def subject_of(finding: Finding) -> Subject:
    return Subject.of(finding.code, finding.key, finding.value, finding.file)


class Waiver(NamedTuple):
    subject: Subject
    reason: str
    expires: datetime.date | None = None  # the last day on which it holds
    source: str = ""
    embedded: bool = False  # then it holds only for its own file

    def holds_on(self, day: datetime.date) -> bool:
        return not self.expires or day <= self.expires


class BadWaiversError(NostallError):
    def __init__(self, source: str, cause: str) -> None:
        super().__init__(printable(f"cannot use the waivers in {source}: {cause}"))
        self.cause = cause


def today() -> datetime.date:
    """In UTC, so that a host and CI agree."""
    return datetime.datetime.now(datetime.timezone.utc).date()


def parse(file: File) -> list[Waiver]:
    try:
        if file.error:
            raise ValueError(f"it cannot be read ({file.error.strerror}). Make it a readable file")
        return [waiver._replace(source=file.path) for waiver in _waivers(_document(file.content))]
    except ValueError as error:
        raise BadWaiversError(file.path, str(error)) from None


def parse_embedded(file: File) -> list[Waiver]:
    if MARK.encode() not in file.content:
        return []
    # Other lines become empty, so that an error names the right one.
    document = file._replace(content=b"\n".join(_MARKED.findall(file.content)))
    return [waiver._replace(embedded=True) for waiver in parse(document)]


def _document(content: bytes) -> dict[str, Any]:
    try:
        return toml.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8. Save it as that") from None
    except (toml.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"it is not TOML: {error}. Correct that") from None


def _waivers(document: Mapping[str, Any]) -> list[Waiver]:
    if not document:
        return []
    version, entries = document.get("format_version"), document.get("waiver", [])
    if type(version) is not int or version < 1:
        raise ValueError(f"it names no format by number. Begin it with `{_HEADING.strip()}`")
    refuse_newer_format("it", version, FORMAT_VERSION, ValueError)
    tables = isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)
    if not tables or document.keys() - {"format_version", "waiver"}:
        raise ValueError("it holds more than waivers. Begin each one with `[[waiver]]`")
    return [_waiver(entry, f"waiver {number}") for number, entry in enumerate(entries, start=1)]


def _waiver(entry: Mapping[str, Any], which: str) -> Waiver:
    fields = (*Subject._fields, "reason", "expires")
    for name, given in entry.items():
        if name not in fields:
            raise ValueError(f"{which} has the field {quoted(name)}. Use {', '.join(fields)}")
        if name != "expires" and type(given) not in ((str, int) if name == "value" else (str,)):
            raise ValueError(f"the {name} of {which} is not text. Put it in quotes")
    for name in ("code", "reason"):
        if not entry.get(name, "").strip():
            raise ValueError(f"{which} has no {name}. Give it one")
    if "key" in entry and ("value" not in entry or "file" in entry):
        raise ValueError(f"{which} has a key, so it takes a value and no file. Correct it")
    try:
        expires = datetime.date.fromisoformat(str(entry["expires"])) if "expires" in entry else None
    except ValueError:
        raise ValueError(f"{which} expires on no date. Write one as 2030-12-31") from None
    value = str(entry["value"]) if "value" in entry else None
    subject = Subject.of(entry["code"], entry.get("key"), value, entry.get("file"))
    return Waiver(subject, entry["reason"], expires)


def appended(file: File, waivers: Iterable[Waiver]) -> bytes:
    """The file's contents with more waivers. Its comments and line ends stay."""
    ending = "\r\n" if b"\r\n" in file.content else "\n"
    text = "\n" if file.content and not file.content.endswith(b"\n") else ""
    text += "" if _document(file.content) else _HEADING
    content = file.content + (text + "".join(map(_entry, waivers))).replace("\n", ending).encode()
    parse(file._replace(content=content))  # TOML cannot add to a list that is written inline
    return content


def as_comments(waivers: Iterable[Waiver]) -> list[str]:
    lines = appended(File(""), waivers).decode().splitlines()
    return [f"{MARK} {line}" for line in lines if line]


def _entry(waiver: Waiver) -> str:
    texts = waiver.subject._asdict() | {"reason": hiding.hide(waiver.reason)}
    lines = [
        f"{name} = {json.dumps(printable(text), ensure_ascii=False)}"
        for name, text in texts.items()
        if text is not None
    ]
    if waiver.expires:
        lines.append(f"expires = {waiver.expires}")
    return "\n".join(["", "[[waiver]]", *lines, ""])

# SPDX-License-Identifier: GPL-2.0-only
"""A file's lines, as systemd-sysctl 252 and procps 4 each read them."""

from __future__ import annotations

import re
from typing import NamedTuple

from nostall import hiding
from nostall.sysctl.keys import names
from nostall.text import decode

SYSTEMD_LINE_LIMIT = 1 << 20
LINE_END = re.compile(r"\r\n|\r|\n")
_SYSTEMD_SPACE = " \t"
_PROCPS_SPACE = " \t\r\v\f"


class Line(NamedTuple):
    file: str
    number: int
    path: str
    value: str | None  # None in a bare `-key`, which only keeps patterns off the key
    optional: bool = False
    spelled: str = ""  # the path with any stray separators, which procps keeps

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"


class Parsed(NamedTuple):
    lines: list[Line]
    not_assignments: list[int]
    too_long: int | None  # the line at which systemd gives up on the file


def text_of(content: bytes) -> str:
    """Without its secrets, so that nothing made from it can hold one."""
    return hiding.hide_in_file(decode(content))


def as_meant(content: bytes) -> str:
    """As the editor that saved it shows it, whatever the loaders make of it."""
    codec = wide_encoding(content)
    return content.decode(codec, "replace") if codec else decode(content)


def lines_of(text: str) -> list[str]:
    texts = LINE_END.split(text)
    return texts if texts[-1] else texts[:-1]


def as_systemd(file: str, content: bytes) -> Parsed:
    lines: list[Line] = []
    not_assignments: list[int] = []
    for number, whole in enumerate(LINE_END.split(text_of(content)), start=1):
        # systemd ends a line at a NUL too. Editors do not, so the number stays.
        for piece in whole.split("\0"):
            if len(piece) >= SYSTEMD_LINE_LIMIT:
                return Parsed(lines, not_assignments, number)
            text = piece.strip(_SYSTEMD_SPACE)
            if not text or text[0] in "#;":
                continue
            name, equals, value = text.removeprefix("-").partition("=")
            path = names.to_path(name.strip(_SYSTEMD_SPACE))
            if path and (equals or text[0] == "-"):
                given = value.strip(_SYSTEMD_SPACE) if equals else None
                lines.append(Line(file, number, path, given, text[0] == "-"))
            elif not_assignments[-1:] != [number]:
                not_assignments.append(number)
    return Parsed(lines, not_assignments, None)


def as_procps(file: str, content: bytes) -> list[Line]:
    lines = []
    for number, whole in enumerate(text_of(content).split("\n"), start=1):
        text = whole.partition("\0")[0].strip(_PROCPS_SPACE)
        if not text or text[0] in "#;":
            continue
        name, equals, value = text.removeprefix("-").partition("=")
        spelled = names.spelled_path(name.rstrip(_PROCPS_SPACE).removeprefix("-"))
        path = names.simplified(spelled)
        # A path that ends in a separator is no file, but glob() forgives one after a plain name.
        if names.is_pattern(path) and not names.is_pattern(path.rpartition("/")[2]):
            spelled = spelled.rstrip("/")
        if path and (equals or text[0] == "-") and not spelled.endswith("/"):
            given = value.strip(_PROCPS_SPACE) if equals else None
            lines.append(Line(file, number, path, given, text[0] == "-", spelled))
    return lines


def hidden_value(name: str, value: str) -> str:
    """For a setting that comes from elsewhere than a sysctl file."""
    return hiding.HIDDEN if hiding.names_a_secret(name) else hiding.hide_in_file(value)


def wide_encoding(content: bytes) -> str | None:
    """The codec of a file saved as UTF-16 or UTF-32, with or without a byte-order mark."""
    marks = {
        b"\xff\xfe\0\0": "utf-32",
        b"\0\0\xfe\xff": "utf-32",
        b"\xff\xfe": "utf-16",
        b"\xfe\xff": "utf-16",
    }
    for mark, codec in marks.items():
        if content.startswith(mark):
            return codec
    if re.match(rb"(?:[^\0]\0){4}", content):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[^\0]){4}", content) else None

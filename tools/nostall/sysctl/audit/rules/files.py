# SPDX-License-Identifier: GPL-2.0-only
"""Findings about whole files, and lines that are not settings at all."""

from __future__ import annotations

import codecs
import errno
import re
import zlib
from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_file
from nostall.sysctl.files import syntax
from nostall.sysctl.files.root import NotRegularError
from nostall.sysctl.files.sources import LOCAL_FOLDER, VOLATILE_FOLDER, File
from nostall.sysctl.files.syntax import Parsed
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import decode, encode

_SETTING = re.compile(rb"(?m)^[ \t]*-?[a-z]+[./][^\s=]+[ \t]*=")
_SET_ASIDE = re.compile(
    r"(?i)~$|/readme|\.(bak|backup|old|orig|save|swp|off|disabled|example|sample|dist"
    r"|dpkg-\w+|ucf-\w+|rpm\w+|pac\w+|nostall-partial)\b[^/]*$"
)


def judge(prediction: Prediction) -> Iterator[Finding]:
    sources = prediction.sources
    for file in (*sources.unlisted, *sources.loaded):
        if file.error:
            yield _unreadable(file, file.error, prediction.whole_host)
        else:
            yield from _contents(file, prediction.parsed[file.path])
    for file, hider in sources.hidden:
        if _SETTING.search(file.content) and file.content != hider.content:
            yield about_file(
                "hidden-file",
                file.path,
                f"No loader reads this file, since {hider.path} has the same name. "
                "Rename one of them if both are wanted.",
                mild=file.vendor or not hider.content,
            )
    for file in sources.strays:
        if _SETTING.search(file.content):
            yield about_file(
                "never-read",
                file.path,
                "No loader reads this file. If it is wanted, give it a name that ends in .conf, "
                f"directly in {LOCAL_FOLDER}.",
                mild=file.vendor or bool(_SET_ASIDE.search(file.path)),
            )


def has_bare_returns(file: File) -> bool:
    return bool(re.search(rb"\r[^\r\n\0]", file.content))


def _unreadable(file: File, error: OSError, whole_host: bool) -> Finding:
    if error.errno == errno.ENOENT:
        message = "This link leads nowhere, so it sets nothing. Remove it, or restore its target."
        return about_file("unreadable", file.path, message, mild=whole_host)
    if isinstance(error, PermissionError):
        remedy = "What it sets is left out here: run this as root, or make it readable."
    elif error.errno == errno.EFBIG:
        remedy = "What it sets is left out here: make it smaller."
    elif isinstance(error, NotRegularError) and "FIFO" in str(error):
        remedy = "A loader would wait on it for ever: replace it with a file."
    else:
        remedy = "Remove it, or replace it with a file."
    reason = (error.strerror or "unknown error").removesuffix(".")
    return about_file("unreadable", file.path, f"Cannot read this: {reason}. {remedy}")


def _contents(file: File, parsed: Parsed) -> Iterator[Finding]:
    if codec := syntax.wide_encoding(file.content):
        name = codec[:6].upper()
        yield about_file(
            "encoding",
            file.path,
            f"The file is saved as {name}, which no loader can read, so it sets nothing. "
            f"Save it as UTF-8 without a byte-order mark: iconv -f {codec.upper()} -t UTF-8.",
        )
        return
    marked = file.content.startswith(codecs.BOM_UTF8)
    if marked:
        yield about_file(
            "byte-order-mark",
            file.path,
            "The file begins with a byte-order mark, so the loaders fail on its first line and "
            "go on with the rest. Save it as UTF-8 without the mark.",
            line=1,
        )
    if has_bare_returns(file):
        yield about_file(
            "line-ends",
            file.path,
            "Lines end in a carriage return alone. systemd accepts that at boot, but `sysctl "
            "--system` takes them for one line. Save the file with Unix line ends.",
        )
    texts = syntax.LINE_END.split(decode(file.content)) if parsed.not_assignments else []
    for number in parsed.not_assignments:
        if not (marked and number == 1):
            text = texts[number - 1].strip()
            finding = about_file(
                "not-an-assignment", file.path, _why(texts[number - 1]), line=number
            )
            # So that a waiver holds for this line alone, wherever it moves, without quoting it.
            yield finding._replace(value=f"crc32:{zlib.crc32(encode(text)):08x}")
    if parsed.too_long:
        yield about_file(
            "line-too-long",
            file.path,
            "This line is over 1 MiB, so systemd skips the rest of the file. Shorten it.",
            line=parsed.too_long,
        )
    if file.path.startswith(f"{VOLATILE_FOLDER}/") and parsed.lines:
        yield about_file(
            "not-persistent",
            file.path,
            "This file is counted, but /run is emptied at boot. Unless something writes it "
            f"again, move it to {LOCAL_FOLDER}.",
        )


def _why(text: str) -> str:
    # The text itself stays out of the message: a link can lead to any file.
    if cause := invisible_cause(text):
        return f"This line holds {cause}, so it is neither blank nor a comment. Retype it."
    return (
        "This line is not `key = value`, so the loaders skip it and systemd-sysctl reports "
        "failure. Correct it, or begin it with #."
    )


def invisible_cause(text: str) -> str | None:
    """Name the first character that looks like nothing, or like a plain space."""
    for character in text:
        if character in "\xa0\udca0\u202f":
            return "a no-break space"
        if character == "\ufeff":
            return "a byte-order mark"
        if character != "\t" and not character.isprintable():
            if "\udc80" <= character <= "\udcff":
                return "a byte that is not UTF-8"
            return f"the invisible character U+{ord(character):04X}"
    return None

# SPDX-License-Identifier: GPL-2.0-only
"""Rewriting a file's bytes, or one line's text, where there is one right answer."""

from __future__ import annotations

import codecs
import functools
import re
import unicodedata
from collections.abc import Collection

from nostall.sysctl import keys
from nostall.sysctl.files import syntax
from nostall.sysctl.keys import Key, Version, names, spelling, values

_NAME = r"(?P<name>[\w/][\w./*-]+)"
_QUOTE = "[\"'`\u2018\u2019\u201c\u201d]"
_REMARK = r"(?P<remark>\s+#.*)?"
_ASSIGNMENT = re.compile(rf"(?P<lead>\s*-?){_NAME}(?P<equals>\s*=\s*)(?P<value>(?!=).*)")
# The same thing as a shell, YAML or a slip of the hand has it.
_OTHER_FORMS = (
    rf"(sudo\s+)?((/usr)?/s?bin/)?sysctl(\s+-q?w|\s+--write)?\s+"
    rf"(?P<quote>[\"']?){_NAME}\s*=\s*(?P<value>.*?)(?P=quote){_REMARK}",
    rf"echo\s+(?P<value>[^>]+?)\s*>\s*/proc/sys/{_NAME}{_REMARK}",
    rf"{_QUOTE}?{_NAME}{_QUOTE}?(\s*(==|:=|=|:)\s*|\s+)(?P<value>\S.*?){_REMARK}",
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,_]\d{3})+")
_IN_BYTES = re.compile(r".*([/_][rw]mem(_max|_default|_min)?|_bytes|/shmmax|/optmem_max)")
_POWERS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def readable(content: bytes, codes: Collection[str]) -> bytes:
    """The same lines, in the bytes that the loaders read."""
    if "encoding" in codes and (codec := syntax.wide_encoding(content)):
        try:
            return content.decode(codec).encode()
        except UnicodeError:
            return content
    if "byte-order-mark" in codes:
        content = content.removeprefix(codecs.BOM_UTF8)
    return re.sub(rb"\r(?![\r\n])", b"\n", content) if "line-ends" in codes else content


def disabled(text: str, reason: str) -> str:
    return f"# {text.strip()}  # disabled: {reason}"


def is_prose(text: str) -> bool:
    """Nothing in it could be a setting, so it was meant as a remark or a heading."""
    return not re.search(r"=|\w[./_]\w|\0", text)


@functools.lru_cache(maxsize=1 << 15)
def mended(text: str, version: Version, *, guess: bool) -> tuple[list[str], str | None]:
    """What is to stand in a line's place, and the key that it sets."""
    plain = text if text.isascii() else "".join(map(_visible, text))
    if not plain.strip() or plain.lstrip()[0] in "#;":
        return [plain], None
    if re.match(r"\s*//", plain):
        return [plain.replace("//", "#", 1)], None
    if found := _ASSIGNMENT.fullmatch(plain):
        lead, equals, remark = found["lead"], found["equals"], ""
    elif found := next(filter(None, (re.fullmatch(f, plain.strip()) for f in _OTHER_FORMS)), None):
        lead, equals, remark = "", " = ", found["remark"] or ""
    else:
        return [text], None
    path = _meant(found["name"], version, guess)
    key = keys.lookup(path, version)
    value, comment = _mended_value(found["value"].strip() + remark, path, key)
    is_setting = found.re is _ASSIGNMENT
    # `net.ipv4.tcp_sack is what we need` is no setting.
    if not is_setting and not (key and (_is_plain(value, key) or "=" in text or ">" in text)):
        return [text], None
    name = found["name"] if is_setting and names.to_path(found["name"]) == path else None
    setting = f"{lead}{name or names.dotted(path)}{equals}{value}"
    if setting == text.rstrip():
        return [text], None
    return [*([lead.removesuffix("-") + comment] if comment else []), setting], path


def _visible(character: str) -> str:
    kind = unicodedata.category(character)
    return " " if kind == "Zs" or character == "\udca0" else "" if kind == "Cf" else character


def _meant(name: str, version: Version, guess: bool) -> str:
    path = names.to_path(name)
    if keys.lookup(short := path.removeprefix("proc/sys/"), version):
        return short
    return (guess and spelling.intended(path)) or path


def _mended_value(text: str, path: str, key: Key | None) -> tuple[str, str]:
    """The value and a comment that followed it, or the text itself if they are not sure."""
    if key and key.type == "text":
        found = re.fullmatch(r"([\"'])([^\"']*)\1(\s+#.*)?", text)
        return (found[2].strip(), (found[3] or "").strip()) if found else (text, "")
    # After a ; can come a second setting, which must not become a comment.
    if not (found := re.fullmatch(r"([^#;/]*?)\s*(?:;\s*)?(#.*|//.*|;[^=]+)?", text)):
        return text, ""
    value = found[1]
    if quoted := re.fullmatch(rf"{_QUOTE}\s*(.*?)\s*{_QUOTE}", value):
        value = quoted[1]
    if key and key.type in values.NUMBER_TYPES:
        value = _plain_numbers(value, path, key)
    if not _is_plain(value, key):
        return text, ""
    return value, re.sub("^//", "#", found[2] or "")


def _is_plain(value: str, key: Key | None) -> bool:
    if key and key.type in keys.algorithms():
        return bool(re.fullmatch(r"\w+", value))
    if key and key.type == "ports":
        return bool(re.fullmatch(r"[0-9,-]+", value))
    return bool(values.numbers(value))


def _plain_numbers(value: str, path: str, key: Key) -> str:
    fields = value.split()
    if not _THOUSANDS.fullmatch(value):
        parts = re.split(r"\s*,\s*|(?<=\d)\s*-\s*" if key.fields == 2 else r"\s*,\s*", value)
        fields = parts if len(parts) == key.fields > len(fields) // 2 else fields
    fields = [_plain_number(field, path) for field in fields]
    numbers = values.numbers(" ".join(fields))
    # Only a list that is backwards throughout: otherwise a digit may be missing.
    backwards = len(numbers) == key.fields and numbers == sorted(set(numbers))[::-1]
    # ping_group_range is backwards on purpose, to name no group.
    if backwards and key.falling not in ("", "emptied"):
        fields.reverse()
    return value if fields == value.split() else " ".join(fields)


def _plain_number(field: str, path: str) -> str:
    if _THOUSANDS.fullmatch(field):
        return re.sub("[,_]", "", field)
    # 16M can be either of two numbers.
    if _IN_BYTES.fullmatch(path) and (found := re.fullmatch(r"([0-9]{1,9})([KMG]iB)", field)):
        return str(int(found[1]) * _POWERS[found[2]])
    return re.sub(r"^0+(?=[0-9]+$)", "", field)

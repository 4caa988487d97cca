# SPDX-License-Identifier: GPL-2.0-only
"""Hiding the kernel's two secrets, `stable_secret` and `tcp_fastopen_key`, by how they look.

All output passes through `hide`, in `streams`. A `stable_secret` has the form of an IPv6 address,
which other commands must show, so a sysctl file's text goes through `hide_in_file` as it is read.
"""

from __future__ import annotations

import re

HIDDEN = "(secret)"

# Misspelt too.
_NAME = r"(?:stable_?se|fast_?open_?k|_secret\b)"
_START, _END = r"(?<![\w:-])", r"(?![\w-]|:\w)"
# As the kernel prints them.
_FULL_KEY = r"[0-9a-f]{8}(?:-[0-9a-f]{8}){3}"
_FULL_ADDRESS = r"[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){7}"
# Whatever else it takes.
_ANY_FORM = (
    rf"(?:[0-9a-f]{{1,8}}(?:-[0-9a-f]{{1,8}}){{3}}|{_FULL_ADDRESS}"
    r"|(?=:*[0-9a-f])[0-9a-f:]{0,34}::[0-9a-f:.]{0,39})"
)

_NAMED = re.compile(_NAME, re.IGNORECASE)
_KEY = re.compile(_FULL_KEY, re.IGNORECASE)
_IN_A_KEY = re.compile(r"-[0-9a-fA-F]{8}-")
_BESIDE_A_NAME = re.compile(
    rf"""({_NAME}[\w*]*["']?\s*=\s*["']?|\becho\s+["']?)[^\s"'`\\>]+|({_NAME}\w*:|{_START})"""
    rf"{_ANY_FORM}{_END}",
    re.IGNORECASE,
)
_IN_A_FILE = re.compile(
    rf"""{_START}{_FULL_ADDRESS}{_END}|((?:^|[=#;])\s{{0,80}}["']?){_ANY_FORM}(?=["']?\s*$)""",
    re.IGNORECASE,
)
_MAY_BE_A_VALUE = re.compile(r":[0-9a-fA-F]{0,4}:|-[0-9a-fA-F]{1,8}-")
_LINE = re.compile(r"[^\r\n\0]+")


def names_a_secret(text: str) -> bool:
    # The plain searches are many times quicker, and nearly all text ends here.
    lower = text.lower()
    return ("stable" in lower or "open" in lower or "_secret" in lower) and bool(
        _NAMED.search(text)
    )


def hide(text: str) -> str:
    """What can only be a secret: by its form, or by the name beside it."""
    if _IN_A_KEY.search(text):
        text = _KEY.sub(HIDDEN, text)
    return _LINE.sub(_beside_a_name, text) if names_a_secret(text) else text


def _beside_a_name(line: re.Match[str]) -> str:
    return _BESIDE_A_NAME.sub(rf"\1\2{HIDDEN}", line[0]) if names_a_secret(line[0]) else line[0]


def hide_in_file(text: str) -> str:
    """Also what has the form of one with no name beside it. Each line keeps its number."""
    if _MAY_BE_A_VALUE.search(text := hide(text)):
        return _LINE.sub(lambda line: _IN_A_FILE.sub(rf"\1{HIDDEN}", line[0]), text)
    return text

# SPDX-License-Identifier: GPL-2.0-only
"""Text from users' files: keeping its bytes, and showing it safely."""

from __future__ import annotations

from collections.abc import Sequence

SHOWN_CHARACTERS = 80


def decode(content: bytes) -> str:
    """Bytes that are not UTF-8 survive, as the loaders pass them on."""
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def printable(text: str) -> str:
    """Spell out whatever is invisible, or would act on a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _spelled(c) for c in text)


def _spelled(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return ascii(character)[1:-1]


def quoted(text: str) -> str:
    cut = text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."
    return f"`{printable(cut.expandtabs(1))}`"


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def some_of(names: Sequence[str], most: int | None) -> str:
    """`a, b and 3 more`. With no `most`, all of them."""
    more = f" and {len(names) - most} more" if most and len(names) > most else ""
    return ", ".join(names[:most]) + more

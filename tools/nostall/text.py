# SPDX-License-Identifier: GPL-2.0-only
"""Text from users' files: keeping its bytes, and showing it safely."""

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

# SPDX-License-Identifier: GPL-2.0-only
"""Times, rates and sizes as people type and read them. A bare number is ambiguous, and refused."""

from __future__ import annotations

import re

from nostall.errors import NostallError

_PREFIXES = ("", "k", "m", "g", "t")
_SECONDS = {"us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0}


def seconds(text: str) -> float:
    number, unit = _split(text, "300ms or 0.3s")
    if unit.lower() not in _SECONDS:
        raise _refusal(text, "300ms or 0.3s")
    return number * _SECONDS[unit.lower()]


def bits_per_second(text: str) -> float:
    """Prefixes are decimal. A capital B alone means bytes."""
    examples = "3.5Gbit, 3500Mb/s or 400MB/s"
    number, unit = _split(text, examples)
    if not (found := re.fullmatch(r"(?i)([kmgt]?)(bits?|bytes?|b|)(/s|ps)?", unit)):
        raise _refusal(text, examples)
    in_bytes = found[2] == "B" or found[2].lower().startswith("byte")
    return number * 1000.0 ** _PREFIXES.index(found[1].lower()) * (8 if in_bytes else 1)


def size_in_bytes(text: str) -> int:
    """G and GiB are binary, as `free` prints them, and GB is decimal."""
    number, unit = _split(text, "64GiB or 512MiB")
    if not (found := re.fullmatch(r"([kmgt])(ib?|b|)", unit.lower())):
        raise _refusal(text, "64GiB or 512MiB")
    base = 1000.0 if found[2] == "b" else 1024.0
    return max(round(number * base ** _PREFIXES.index(found[1])), 1)


def show_bytes(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} TiB"


def show_number(value: float) -> str:
    """To at least three digits."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}".removesuffix(".")


def show_ns(nanoseconds: float | None) -> str:
    """To three digits. None, for what was not measured, is a dash."""
    if nanoseconds is None:
        return "-"
    rounded = float(f"{nanoseconds:.3g}")
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if rounded >= size:
            return f"{rounded / size:g} {unit}"
    return f"{rounded:g} ns"


def show_us(microseconds: float) -> str:
    return show_ns(microseconds * 1000)


def _split(text: str, examples: str) -> tuple[float, str]:
    found = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})\s*([^\s\d]+)\s*", text)
    if not found or not float(found[1]):
        raise _refusal(text, examples)
    return float(found[1]), found[2]


def _refusal(text: str, examples: str) -> NostallError:
    return NostallError(f"{text!r} is not a number above 0 with a unit, such as {examples}")

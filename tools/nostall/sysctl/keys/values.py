# SPDX-License-Identifier: GPL-2.0-only
"""What the kernel makes of the text that is written to a key."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from nostall.sysctl.keys import ASSUMED, Key, Version, names
from nostall.text import decode, encode, quoted

UNKNOWN = "?"
READ_ONLY = "the key is read-only"
INT_MAX = 2**31 - 1
UINT_MAX = 2**32 - 1
ULONG_MAX = 2**64 - 1
UNPREDICTED_TYPES = ("other", "action")
NUMBER_TYPES = (
    *("int", "uint", "u8", "ulong"),
    *("seconds", "unsigned-seconds", "milliseconds", "two-ticks"),
)

# The kernel's own isspace() takes byte 0xa0, a no-break space in Latin-1, for a space.
_SPACES = " \t\n\v\f\r\udca0"
_NUMBER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))")
_MAX_DIGITS = 20
_MAX_WRITE = 4095
_MAX_NAME = 15
_PORTS = 65536
# Up to here, a negative number leaves a 64-bit field as it was, and is no error.
_SKIPS_NEGATIVE = (5, 10)


class Outcome(NamedTuple):
    value: str | None  # what the key then reads, or None if the write changed nothing
    error: str = ""  # why the kernel reports failure, perhaps after some fields
    fields: tuple[str, ...] = ()  # the numbers that it took, as they were written
    ignored: str = ""  # text after the last field
    certain: bool = True


class Context(NamedTuple):
    current: Callable[[str], str]
    hz: int | None
    algorithms: Callable[[str], Collection[str]]
    version: Version = ASSUMED


def normalised(key: Key | None, text: str) -> str:
    """Fields joined by one space; a free text is left as it is."""
    return text if key and key.type == "text" else re.sub(r"[ \t\n]+", " ", text).strip(" ")


def numbers(value: str | None) -> list[int]:
    """A value's fields, or none unless each is a known number."""
    fields = (value or "").split()
    if all(re.fullmatch(r"-?[0-9]{1,20}", field) for field in fields):
        return [int(field) for field in fields]
    return []


def same(written: str, read: str) -> bool:
    """Whether a key that reads `read` holds the text, whatever base its numbers were in."""

    def fields(text: str) -> list[int | str]:
        return [(_number_at(word, 0, "") or (word,))[0] for word in text.split()]

    return written == read or fields(written) == fields(read)


def write(key: Key | None, path: str, text: str, context: Context) -> Outcome:
    if key is None or key.type in UNPREDICTED_TYPES:
        return Outcome(normalised(key, text), certain=False)
    if key.type == "read-only":
        return Outcome(None, READ_ONLY)
    if key.type == "text":
        kept = decode(encode(text)[: key.max])
        return Outcome(kept, ignored=text[len(kept) :])
    if key.type == "ports":
        return _write_ports(text)
    if key.type in ("congestion", "qdisc"):
        if (name := text[:_MAX_NAME]) in context.algorithms(key.type):
            return Outcome(name, ignored=text[_MAX_NAME:])
        return Outcome(None, f"it has nothing called {quoted(text)}")
    outcome = _write_numbers(key, path, text, context, context.hz or 1000)
    if not context.hz and key.type not in ("int", "uint", "u8", "ulong"):
        others = {_write_numbers(key, path, text, context, hz).value for hz in (100, 250, 300)}
        return outcome._replace(certain=others == {outcome.value})
    return outcome


def bounds(key: Key, hz: int) -> tuple[int, int]:
    low, high = {
        "int": (-INT_MAX - 1, INT_MAX),
        "uint": (0, UINT_MAX),
        "u8": (0, 255),
        "ulong": (0, ULONG_MAX),
        "seconds": (-(INT_MAX // hz), INT_MAX // hz),
        "unsigned-seconds": (0, UINT_MAX // hz),
        "milliseconds": (0, INT_MAX),
        "two-ticks": (2_000_000 // hz, INT_MAX),
    }[key.type]
    return low if key.min is None else key.min, high if key.max is None else key.max


def _number_at(text: str, start: int, followers: str) -> tuple[int, str] | None:
    """A number and its spelling, if one is there and the right character or the end follows."""
    found = _NUMBER.match(text, start)
    if not found or len(found[0]) > _MAX_DIGITS:
        return None
    if text[found.end() : found.end() + 1] not in followers:
        return None
    size = int(found[2], 16) if found[2] else int(found[3], 8) if found[3] else int(found[4])
    return (-size if found[1] else size, found[0]) if size <= ULONG_MAX else None


def _write_numbers(key: Key, path: str, text: str, context: Context, hz: int) -> Outcome:
    low, high = bounds(key, hz)
    unsigned = key.type in ("uint", "u8", "ulong", "unsigned-seconds")
    taken: list[str] = []
    spellings: list[str] = []
    error = skipped = ""
    before = context.current(path).split()
    before += [UNKNOWN] * (key.fields - len(before))
    rest = text[:_MAX_WRITE].lstrip(_SPACES)
    while rest and len(taken) < key.fields:
        if not (found := _number_at(rest, 0, " \t")):
            word = re.split(r"[ \t]", rest)[0]
            error = f"{quoted(word)} is not a number that it can read"
            break
        number, spelling = found
        if key.type == "milliseconds":
            number &= UINT_MAX
        if spelling[0] == "-" and high > UINT_MAX and context.version <= _SKIPS_NEGATIVE:
            skipped = spelling
        elif not low <= number <= high or (unsigned and spelling[0] == "-"):
            error = f"{spelling} is outside the range {low} to {high}"
            break
        if key.type == "milliseconds":
            ticks = -(-number * hz // 1000)
            number = -(-ticks * 1000 // hz)
        taken.append(before[len(taken)] if skipped == spelling else str(number))
        spellings.append(spelling)
        rest = rest[len(spelling) :].lstrip(_SPACES)

    all_or_nothing = key.falling in ("rejected", "emptied")
    if not taken or (error and all_or_nothing):
        return Outcome(None, error or "the value is empty")
    fields = [*taken, *before[len(taken) :]]
    value = " ".join(fields)
    if all_or_nothing and (pair := numbers(value)) and pair[0] > pair[1]:
        if key.falling == "rejected":
            return Outcome(None, "the range ends before it starts")
        value = "1 0"
    if (key.at_least or key.at_most) and (conflict := _conflict(key, int(taken[0]), context)):
        return Outcome(None, conflict)
    ignored = "" if error else rest or skipped
    return Outcome(value, error, tuple(spellings), ignored, UNKNOWN not in fields)


def _conflict(key: Key, first: int, context: Context) -> str:
    for other, sign, word in ((key.at_least, -1, "below"), (key.at_most, 1, "above")):
        bound = numbers(context.current(names.to_path(other))) if other else []
        if bound and (first - bound[0]) * sign > 0:
            return f"{first} is {word} {other}, which is {bound[0]} at that point"
    return ""


def _write_ports(text: str) -> Outcome:
    refused = Outcome(None, "it takes ports and ranges joined by commas, as in 8080,9000-9010")
    spans, spellings = [], []
    for item in text.removesuffix(",").split(",") if text else ():
        if not (first := _number_at(item, 0, "-")):
            return refused
        last = first if first[1] == item else _number_at(item, len(first[1]) + 1, "")
        if not last or "-" in first[1] + last[1] or not first[0] <= last[0] < _PORTS:
            return refused
        spans.append((first[0], last[0]))
        spellings += [first[1], last[1]]
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    shown = ",".join(str(a) if a == b else f"{a}-{b}" for a, b in merged)
    return Outcome(shown, fields=tuple(spellings))

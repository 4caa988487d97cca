# SPDX-License-Identifier: GPL-2.0-only
"""Checking JSON against the types that the code declares, so that no field is listed twice.

A number must be finite, and not negative unless its annotation has a `Least`. Unknown fields pass.
Debian 12 has no library that checks a TypedDict without converting its values.
"""

import dataclasses
import functools
import json
import math
import types
import typing
from collections.abc import Callable, Sequence, Sized
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from nostall.text import quoted

# Thirty years of nanoseconds. It fits the plots' 64-bit integers, and products stay finite.
LARGEST = 10**18


class Least(NamedTuple):
    value: float


class Rule(NamedTuple):
    """A further check, on a value of the right type. It raises WrongFieldError."""

    check: Callable[[Any], None]


Signed = Annotated[float, Least(-LARGEST)]
# These two are safe to divide by.
Positive = Annotated[float, Least(1e-9)]
Count = Annotated[int, Least(1)]
# Marks a dataclass's field that older files lack. They get its default.
ADDED_LATER = "added later"


class WrongFieldError(Exception):
    def __init__(self, complaint: str, *place: str | int) -> None:
        super().__init__(complaint)
        self.complaint, self.place = complaint, place

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
        return f"{''.join(steps).removeprefix('.')} {self.complaint}"


def _not_empty(value: Sized) -> None:
    if not len(value):
        raise WrongFieldError("is empty")


NOT_EMPTY = Rule(_not_empty)
Reader = Callable[[Any], Any]


def read(kind: Any, value: object, *place: str | int) -> Any:
    """The value, with dataclasses built. `place` is where it lies, for the error."""
    return _at(place, _reader(kind), value)


def _at(place: tuple[str | int, ...], reader: Reader, value: object) -> Any:
    try:
        return reader(value)
    except WrongFieldError as error:
        error.place = place + error.place
        raise


def _not(wanted: str, value: object) -> WrongFieldError:
    if isinstance(value, dict | list):
        shown = "an object" if isinstance(value, dict) else "a list"
    else:
        shown = quoted(json.dumps(value))
    return WrongFieldError(f"is {shown}, and must be {wanted}")


@functools.cache
def _reader(kind: Any) -> Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _annotated(*arguments)
    if origin is typing.NotRequired:
        return _reader(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return _union(arguments)
    if origin is Literal:
        return _plain(f"one of {', '.join(arguments)}", lambda value: value in arguments)
    if origin in (list, Sequence):
        return _list(_reader(arguments[0]))
    if origin is dict:
        return _mapping(_reader(arguments[1]))
    if kind in (int, float):
        return _number(kind, 0)
    if kind in (str, bool):
        return _plain("text" if kind is str else "true or false", lambda value: type(value) is kind)
    if kind is object or isinstance(kind, typing.TypeVar):
        return lambda value: value
    return _record(kind)


def _plain(wanted: str, fits: Callable[[Any], bool]) -> Reader:
    def check(value: object) -> object:
        if not fits(value):
            raise _not(wanted, value)
        return value

    return check


def _number(kind: type, least: float) -> Reader:
    def check(value: Any) -> object:
        if type(value) not in (int, kind):
            raise _not("a whole number" if kind is int else "a number", value)
        if least <= value <= LARGEST:
            return value
        if isinstance(value, float) and not math.isfinite(value):
            raise _not("finite", value)
        raise _not(f"at least {least:g}" if value < least else f"at most {LARGEST:g}", value)

    return check


def _annotated(kind: Any, *notes: object) -> Reader:
    bounds = [note.value for note in notes if isinstance(note, Least)]
    inner = _number(kind, bounds[-1]) if bounds else _reader(kind)
    rules = [note for note in notes if isinstance(note, Rule)]

    def check(value: object) -> object:
        value = inner(value)
        for rule in rules:
            rule.check(value)
        return value

    return check if rules else inner


def _union(kinds: tuple[Any, ...]) -> Reader:
    """Either `X | None`, or records that differ in the Literal of their field `kind`."""
    if types.NoneType in kinds:
        (other,) = (_reader(kind) for kind in kinds if kind is not types.NoneType)
        return lambda value: None if value is None else other(value)
    readers = {
        tag: _reader(kind) for kind in kinds for tag in get_args(get_type_hints(kind)["kind"])
    }
    tagged = _fields({"kind": _reader(Literal[tuple(readers)])}, optional=())
    return lambda value: readers[tagged(value)["kind"]](value)


def _list(item: Reader) -> Reader:
    def check(value: object) -> object:
        if not isinstance(value, list | tuple):
            raise _not("a list", value)
        return [_at((number,), item, each) for number, each in enumerate(value)]

    return check


def _mapping(item: Reader) -> Reader:
    def check(value: object) -> object:
        if not isinstance(value, dict):
            raise _not("an object", value)
        for name, each in value.items():
            _at((name,), item, each)
        return value

    return check


def _fields(readers: dict[str, Reader], optional: Sequence[str]) -> Reader:
    def check(value: object) -> object:
        if not isinstance(value, dict):
            raise _not("an object", value)
        found = {}
        for name, reader in readers.items():
            if name in value:
                found[name] = _at((name,), reader, value[name])
            elif name not in optional:
                raise WrongFieldError("is missing", name)
        return found

    return check


def _record(kind: Any) -> Reader:
    hints = get_type_hints(kind, include_extras=True)
    if typing.is_typeddict(kind):
        names, optional = list(hints), list(kind.__optional_keys__)
    else:
        names = [field.name for field in dataclasses.fields(kind)]
        optional = [name for name in names if ADDED_LATER in get_args(hints[name])]
    fields = _fields({name: _reader(hints[name]) for name in names}, optional)

    def check(value: object) -> object:
        found = fields(value)
        return value if typing.is_typeddict(kind) else kind(**found)

    return check

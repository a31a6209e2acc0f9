"""The kinds of shape that a JSON value can be held to. Each says what is wrong, and where."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

_SHOWN_CHARACTERS = 40
# RFC 4648 with its padding. Line breaks pass: MIME-style encoders add them and decoders skip them.
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")


@dataclass(frozen=True)
class Problem:
    """`path` is like `tools[].inputSchema.properties.*`: indexes and free-form names are blanked."""

    path: str
    message: str


class Shape(Protocol):
    """A constraint on a JSON value."""

    @property
    def expected(self) -> str:
        """What would be right, to follow the word "expected"."""

    def problems(self, value: object, path: str) -> Iterator[Problem]: ...


@dataclass(frozen=True)
class Scalar:
    """A value of one JSON type."""

    expected: str
    accepts: Callable[[object], bool]

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if not self.accepts(value):
            yield _mismatch(self, value, path)


@dataclass(frozen=True)
class Words:
    """One of a few fixed values."""

    words: tuple[str, ...]

    @property
    def expected(self) -> str:
        return " or ".join(f'"{word}"' for word in self.words)

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if value not in self.words:
            yield _mismatch(self, value, path)


@dataclass(frozen=True)
class Array:
    """An array whose items have one shape."""

    item: Shape
    expected = "an array"

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if not isinstance(value, list):
            yield _mismatch(self, value, path)
            return
        for item in value:
            yield from self.item.problems(item, f"{path}[]")


@dataclass(frozen=True)
class Map:
    """An object whose values have one shape."""

    item: Shape
    expected = "an object"

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if not isinstance(value, dict):
            yield _mismatch(self, value, path)
            return
        for item in value.values():
            yield from self.item.problems(item, _member_path(path, "*"))


@dataclass(frozen=True)
class Member:
    """One member of an object."""

    shape: Shape
    required: bool


@dataclass(frozen=True)
class Object:
    """An object with named members."""

    members: Mapping[str, Member]
    expected = "an object"

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if not isinstance(value, dict):
            yield _mismatch(self, value, path)
            return
        for name, member in self.members.items():
            if name in value:
                yield from member.shape.problems(value[name], _member_path(path, name))
            elif member.required:
                yield missing(member.shape, _member_path(path, name))


@dataclass(frozen=True)
class Either:
    """Any one of several shapes. A value that fits none is judged as the one that it was meant to be."""

    options: tuple[Shape, ...]

    @property
    def expected(self) -> str:
        return " or ".join(dict.fromkeys(option.expected for option in self.options))

    def problems(self, value: object, path: str) -> Iterator[Problem]:
        if any(next(option.problems(value, path), None) is None for option in self.options):
            return
        objects = [option for option in self.options if isinstance(option, Object)]
        arrays = [option for option in self.options if isinstance(option, Array)]
        if isinstance(value, dict) and objects:
            yield from _likeliest(objects, value).problems(value, path)
        elif isinstance(value, list) and arrays:
            yield from arrays[0].problems(value, path)
        else:
            yield _mismatch(self, value, path)


def _likeliest(options: list[Object], value: dict[str, object]) -> Object:
    """Go by a tag that every option has, such as `type`, then by the members that are present."""
    for name in options[0].members:
        members = [option.members[name] for option in options if name in option.members]
        tags = [member.shape.words for member in members if isinstance(member.shape, Words)]
        if len(tags) < len(options) or len(set(tags)) == 1:
            continue
        if name in value:
            tagged = [option for option, words in zip(options, tags, strict=True) if value[name] in words]
        else:
            tagged = [option for option in options if not option.members[name].required]
        if not tagged:
            every_word = tuple(dict.fromkeys(word for words in tags for word in words))
            return Object({name: Member(Words(every_word), required=True)})
        options = tagged
        break
    return max(options, key=lambda option: sum(name in value for name in option.members))


def missing(shape: Shape, path: str) -> Problem:
    return Problem(path, f"is missing, expected {shape.expected}")


def _mismatch(shape: Shape, value: object, path: str) -> Problem:
    return Problem(path, f"is {_shown(value)}, expected {shape.expected}")


def _member_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "an array"
    text = json.dumps(value)  # escapes whatever a terminal would act on
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_integer(value: object) -> bool:
    return value.is_integer() if isinstance(value, float) else _is_number(value)


def _is_fraction(value: object) -> bool:
    return isinstance(value, int | float) and _is_number(value) and 0 <= value <= 1


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and _is_integer(value) and value >= 0


def _is_base64(value: object) -> bool:
    if not isinstance(value, str):
        return False
    text = value.replace("\r", "").replace("\n", "")
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None


SCALARS: Mapping[str, Shape] = {
    "any": Scalar("any value", lambda value: True),
    "base64": Scalar("padded base64", _is_base64),
    "boolean": Scalar("true or false", lambda value: isinstance(value, bool)),
    "count": Scalar("an integer from 0 up", _is_count),
    "fraction": Scalar("a number from 0 to 1", _is_fraction),
    "integer": Scalar("an integer", _is_integer),
    "null": Scalar("null", lambda value: value is None),
    "number": Scalar("a number", _is_number),
    "object": Object({}),
    "string": Scalar("a string", lambda value: isinstance(value, str)),
}

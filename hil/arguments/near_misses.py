"""Arguments that are valid but for one constraint of a tool's inputSchema."""

import contextlib
import itertools
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hil.arguments.generate import (
    MAX_DEPTH,
    UNUSABLE,
    Examples,
    as_json,
    bounds,
    falls_back_to_real_host,
    item_node,
    kinds,
)
from hil.arguments.json_schema import Schema, schema_of
from hil.arguments.patterns import MAX_TEXT
from hil.arguments.reserved_hosts import places
from hil.wire.jsonrpc import Json

MAX_MISSES = 300
EXTRA_MEMBER = "mcp_hil_extra"
_WORD = "mcp-hil"
_ABSENT: Any = object()
# None of these is a value that a lenient server could convert, as it might "5" or 1 for true.
_WRONG_TYPES = {"a string": _WORD, "a number": 7, "an array": [[]], "an object": {_WORD: {}}}

Path = tuple[str | int, ...]
Change = tuple[str, str, Any]  # the kind, what is wrong, and the new value


@dataclass(frozen=True)
class NearMiss:
    """Arguments that break one constraint, and which."""

    kind: str
    """type, null, missing, range, overflow (in range once cut to 16 or 32 bits), size or value. Or
    harmless: a null, extra or missing member that a server can overlook without guessing."""
    path: Path
    problem: str
    arguments: Json

    @property
    def label(self) -> str:
        """Such as "RGB.red above its maximum"."""
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{where.removeprefix('.') or 'arguments'} {self.problem}"


def near_misses(tool: Json, arguments: Json) -> list[NearMiss]:
    """The same list every time, outer members first. Empty unless the schema accepts `arguments`."""
    root = tool.get("inputSchema")
    if not isinstance(root, dict) or not (schema := schema_of(root)).accepts(arguments):
        return []
    found: dict[str, NearMiss] = {}
    known_addresses, keep_places = set(places(arguments)), falls_back_to_real_host(tool)
    with contextlib.suppress(*UNUSABLE):
        for miss, valid in _candidates(schema, arguments):
            before, after = list(places(valid)), list(places(miss.arguments))
            adds_place = not set(after) <= {*before, *known_addresses}
            if adds_place or (keep_places and len(after) < len(before)):
                continue
            if _breaks_one_constraint(schema, miss.arguments):
                found.setdefault(miss.label, miss)
            if len(found) == MAX_MISSES:
                break
    return list(found.values())


def _breaks_one_constraint(schema: Schema, arguments: Json) -> bool:
    errors = schema.errors(arguments) or []
    # A value of the wrong type cannot help being outside an enum too.
    mistyped = [error.path for error in errors if error.validator == "type"]
    return sum(not (e.validator in ("enum", "const") and e.path in mistyped) for e in errors) == 1


def _candidates(schema: Schema, arguments: Json) -> Iterator[tuple[NearMiss, Json]]:
    """Each with the valid arguments that it came from, which hold any optional member on its path."""
    examples = Examples(schema)
    queue: deque[tuple[Path, Any, Json, Any, bool]] = deque([((), schema.root, arguments, arguments, True)])
    while queue:
        path, node, valid, value, required = queue.popleft()
        options = examples.alternatives(node)
        plain = next((option for option in options if schema.accepts(value, option)), None)
        if plain is None or not schema.accepts(valid):
            continue
        for kind, problem, wrong in _changes(examples, plain, value, path, required=required):
            examples.spend()
            yield NearMiss(kind, path, problem, _with(valid, path, wrong)), valid
        for step, child, item in _children(examples, plain, value, path) if len(path) < MAX_DEPTH else ():
            inner = (*path, step)
            needed = isinstance(step, int) or step in plain.get("required", ())
            queue.append((inner, child, _with(valid, inner, item), item, needed))


def _children(examples: Examples, node: Json, value: Any, path: Path) -> Iterator[tuple[str | int, Any, Any]]:
    members: list[tuple[Any, Any]] = []
    if isinstance(value, dict):
        members = [*(dict.fromkeys(node.get("required", ()), True) | node.get("properties", {})).items()]
        if isinstance(rest := node.get("additionalProperties"), dict):
            members.append((EXTRA_MEMBER, rest))
    elif isinstance(value, list):
        # The last item too, since a loop may stop short.
        indexes = range(len(value)) if 0 < len(value) <= 4 else sorted({0, max(len(value) - 1, 0)})
        members = [(index, item_node(node, index)) for index in indexes]
    for step, child in members:
        if step in (value if isinstance(value, dict) else range(len(value))):
            yield step, child, value[step]
        else:
            made = examples.of(child, _name((*path, step)), len(path))
            yield from ((step, child, item) for item in itertools.islice(made, 1))


def _changes(examples: Examples, node: Json, value: Any, path: Path, *, required: bool) -> Iterator[Change]:
    is_place = isinstance(value, str) and any(places(value))
    if path:
        if isinstance(path[-1], str):
            yield "harmless" if "default" in node else "missing", "left out", _ABSENT
        yield "null" if required and "default" not in node else "harmless", "as null", None
    if path and not is_place:  # firmware could take any text or number for a host
        others = [(name, other) for name, other in _WRONG_TYPES.items() if type(other) is not type(value)]
        yield from (
            ("type", f"as {name}", other) for name, other in others[:2] if not _bool_from(value, other)
        )
        for other in _neighbours(value) if "enum" in node or "const" in node else ():
            yield "value", "outside its allowed values", other
    if type(value) in (int, float):
        yield from _number_changes(node, Fraction(repr(value)))
    elif isinstance(value, str) and not is_place:
        yield from _string_changes(node, value)
    elif isinstance(value, list):
        yield from _array_changes(examples, node, value, _name(path))
    elif isinstance(value, dict):
        yield "harmless", "with a member that it forbids", {**value, EXTRA_MEMBER: 1}


def _bool_from(value: Any, other: Any) -> bool:
    """C takes any number for a truth value."""
    return isinstance(value, bool) and isinstance(other, int)


def _neighbours(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [f"{value}x", _WORD]  # the first gets past a comparison of prefixes
    if isinstance(value, bool):
        return [not value]
    return [value + step for step in (1, -1, 7, 1000)] if isinstance(value, int | float) else []


def _number_changes(node: Json, value: Fraction) -> Iterator[Change]:
    step = next(iter(bounds(node, "multipleOf")), Fraction(1))
    highs = bounds(node, "maximum", "exclusiveMaximum")
    for limits, sign, problem in (
        (bounds(node, "minimum", "exclusiveMinimum"), -1, "below its minimum"),
        (highs, 1, "above its maximum"),
    ):
        # Some generators bound every integer at 2**53, past which a double cannot tell neighbours apart.
        for limit in (limit for limit in limits if abs(limit) < 2**53 - 1):
            nearest = limit // step * step
            for number in (limit, nearest, nearest + sign * step):
                if sign * (number - limit) >= 0:
                    yield "range", problem, as_json(number)
    if "number" not in kinds(node) and "integer" in kinds(node):
        for half in (Fraction(1, 2), Fraction(-1, 2)):
            if all(value + half <= high for high in highs):
                yield "type", "as a fraction", as_json(value + half)
        for bits in (16, 32) if highs else ():
            yield "overflow", f"raised by 2**{bits}", as_json(value + 2**bits)
    if "multipleOf" in node:
        for offset in (Fraction(1), Fraction(-1), step / 2, -step / 2):
            if all(value + offset < high for high in highs) and (value + offset) % step:
                yield "value", "off its step", as_json(value + offset)


def _string_changes(node: Json, value: str) -> Iterator[Change]:
    if node.get("minLength", 0) > 0:
        yield "size", "too short", value[: int(node["minLength"]) - 1]
    if node.get("maxLength", MAX_TEXT) < MAX_TEXT:
        yield "size", "too long", value.ljust(int(node["maxLength"]) + 1, value[-1:] or "a")
    if "pattern" in node:
        for text in (f"{value[:-1]}~", f"~{value[1:]}", "~" * len(value), " " * len(value), "a" * len(value)):
            yield "value", "against its pattern", text


def _array_changes(examples: Examples, node: Json, value: list[Any], name: str) -> Iterator[Change]:
    if node.get("minItems", 0) > 0:
        yield "size", "too short", value[: int(node["minItems"]) - 1]
    if "maxItems" in node and (items := examples.items(node, int(node["maxItems"]) + 1, name)):
        yield "size", "too long", items
    elif value and item_node(node, len(value)) is False:
        yield "size", "too long", [*value, value[-1]]
    if node.get("uniqueItems") and (items := examples.items(node, max(len(value) - 1, 1), name)):
        yield "value", "with an item twice", [*items, items[0]]


def _name(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _with(arguments: Json, path: Path, value: Any) -> Any:
    """A copy with one member set, added or removed."""
    if not path:
        return value
    parent = copy = json.loads(json.dumps(arguments))
    for step in path[:-1]:
        parent = parent[step]
    last = path[-1]
    if value is _ABSENT:
        del parent[last]
    elif isinstance(last, int):
        parent[last : last + 1] = [value]
    else:
        parent[last] = value
    return copy

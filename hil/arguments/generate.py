"""Building valid arguments for a tool that we have never seen, from its inputSchema."""

import itertools
import math
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from hil.arguments.json_schema import Schema, schema_of
from hil.arguments.patterns import MAX_TEXT, likely_match
from hil.arguments.reserved_hosts import last_word, names_real_host, stand_ins
from hil.wire.jsonrpc import Json, dig

MAX_DEPTH = 8
MAX_ITEMS = 256
# What building a value from a broken or oversized schema raises.
UNUSABLE = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, RecursionError, TimeoutError)

_MAX_VALUES = 4096
_MAX_ALTERNATIVES = 8
_CPU_SECONDS = 2.0
_FORMATS = {
    "date": "2025-01-01",
    "time": "12:00:00Z",
    "date-time": "2025-01-01T12:00:00Z",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "byte": "AAAA",
    "base64": "AAAA",
    "json-pointer": "/a",
}
_STRINGS = ("a", "b", "c", "1", "A", "a1", "Aa1!")
_WAITS = {"duration", "delay", "seconds", "secs"}  # their defaults would make each call slow


def valid_arguments(tool: Json) -> Json | None:
    """The plainest arguments that the tool's schema accepts, or None if we found none."""
    root = tool.get("inputSchema")
    if not isinstance(root, dict):
        return {}
    try:
        found = next(Examples(schema_of(root)).of({"type": "object", **root}), None)
    except UNUSABLE:
        return None
    return found if isinstance(found, dict) else None


def falls_back_to_real_host(tool: Json) -> bool:
    """Whether leaving an argument out could make the firmware connect to a host that its schema names."""
    root = tool.get("inputSchema")
    return isinstance(root, dict) and names_real_host(schema_of(root).defaults())


def kinds(node: Json) -> list[str]:
    """The types that a node allows, null last. Guessed if it names none."""
    clues = {"properties": "object", "required": "object", "items": "array", "minimum": "number"}
    named = node.get("type") or next((kind for clue, kind in clues.items() if clue in node), "string")
    return sorted(named, key=lambda kind: kind == "null") if isinstance(named, list) else [named]


def item_node(node: Json, index: int) -> Any:
    """The schema of one position of an array, in any draft."""
    leading, rest = node.get("prefixItems", []), node.get("items", {})
    if isinstance(rest, list):
        leading, rest = rest, node.get("additionalItems", {})
    return leading[index] if index < len(leading) else rest


class Examples:
    """Small values for the nodes of one schema. Raises TimeoutError once the schema has cost too much."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._values_left = _MAX_VALUES
        self._deadline = time.thread_time() + _CPU_SECONDS

    def of(self, node: Any, name: str = "", depth: int = 0) -> Iterator[Any]:
        """Values that the node does not reject, plainest first."""
        for plain in self.alternatives(node) if depth <= MAX_DEPTH else ():
            for value in self._candidates(plain, name, depth):
                self.spend()
                if not names_real_host(value) and self._schema.accepts(value, node) is not False:
                    yield value

    def alternatives(self, node: Any) -> list[Json]:
        """A node as plain schemas: local references followed, allOf merged, one for each choice."""
        found = itertools.islice(self._flatten({}, [node], 0), _MAX_ALTERNATIVES)
        return sorted(found, key=lambda plain: plain.get("type") == "null")

    def spend(self) -> None:
        self._values_left -= 1
        if self._values_left < 0 or time.thread_time() > self._deadline:
            raise TimeoutError("the schema is too costly")

    def _flatten(self, plain: Json, parts: list[Any], depth: int) -> Iterator[Json]:
        if not parts:
            yield plain
            return
        if depth > 4 * MAX_DEPTH or parts[0] is False:
            return
        part = dict(parts[0]) if isinstance(parts[0], dict) else {}
        rest = [*part.pop("allOf", ()), *parts[1:]]
        if "$ref" in part:
            rest.insert(0, self._schema.follow(part.pop("$ref")))
        for choice in itertools.product(*(part.pop(word) for word in ("anyOf", "oneOf") if word in part)):
            if choice:
                self.spend()
            yield from self._flatten(_merge(plain, part), [*choice, *rest], depth + 1)

    def _candidates(self, node: Json, name: str, depth: int) -> Iterator[Any]:
        if "const" in node:
            yield node["const"]
            return
        if "string" in kinds(node) and "enum" not in node and (reserved := stand_ins(name, node)):
            yield from reserved
            return
        if last_word(name) not in _WAITS or not {"integer", "number"} & set(kinds(node)):
            samples = node.get("examples")
            suggested = [node.get("default"), *(samples if isinstance(samples, list) else ())]
            yield from (value for value in suggested if value is not None)
        if "enum" in node:
            yield from sorted(node["enum"], key=lambda value: value is None)
            return
        for kind in kinds(node):
            if kind in ("integer", "number"):
                yield from _numbers(node)
            elif kind == "array":
                yield from self._arrays(node, name, depth + 1)
            elif kind == "object":
                yield from self._objects(node, depth + 1)
            else:
                yield from {"boolean": (False, True), "null": (None,)}.get(kind) or _strings(node)

    def _arrays(self, node: Json, name: str, depth: int) -> Iterator[list[Any]]:
        fewest = int(node.get("minItems", 0))
        positions = node.get("prefixItems", node.get("items"))
        usual = len(positions) if isinstance(positions, list) else int("contains" in node)
        for count in dict.fromkeys([max(fewest, usual), fewest]):
            if (items := self.items(node, count, name, depth)) is not None:
                yield items

    def items(self, node: Json, count: int, name: str = "", depth: int = 0) -> list[Any] | None:
        """That many items for an array, whatever length it allows."""
        if count > MAX_ITEMS:
            return None
        items: list[Any] = []
        for index in range(count):
            wanted = item_node(node, index)
            if "contains" in node and index < node.get("minContains", 1):
                wanted = {"allOf": [node["contains"], wanted]}
            fresh = (v for v in self.of(wanted, name, depth) if not (node.get("uniqueItems") and v in items))
            items += list(itertools.islice(fresh, 1))
            if len(items) == index:
                return None
        return items

    def _objects(self, node: Json, depth: int) -> Iterator[Json]:
        properties = node.get("properties", {})
        required = node["required"] if isinstance(node.get("required"), list) else []
        # Some firmware insists on arguments that have a default, and would fetch a default URL.
        usual = [*required, *(name for name in properties if dig(properties, name, "default") is not None)]
        needed = [*required, *(name for name in usual if names_real_host(dig(properties, name, "default")))]
        for names in (usual, needed, [*usual, *properties]):
            members: Json = {}
            for name in dict.fromkeys(names):
                wanted = properties.get(name, node.get("additionalProperties", {}))
                for value in itertools.islice(self.of(wanted, name, depth), 1):
                    members[name] = value
                if name in needed and name not in members:
                    return
            yield members


def _merge(plain: Json, part: Json) -> Json:
    merged = {**part, **plain}
    if "properties" in plain and "properties" in part:
        ours, theirs = plain["properties"], part["properties"]
        both = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        merged["properties"] = ours | theirs | both
    if "required" in plain and "required" in part:
        merged["required"] = [*plain["required"], *part["required"]]
    for keyword, tighter in (("minimum", max), ("maximum", min), ("minLength", max), ("minItems", max)):
        if keyword in plain and keyword in part:
            merged[keyword] = tighter(plain[keyword], part[keyword])
    return merged


def bounds(node: Json, *keywords: str) -> list[Fraction]:
    """The numbers under these keywords. In draft 4, an exclusive bound is a flag instead."""
    return [Fraction(repr(node[word])) for word in keywords if type(node.get(word)) in (int, float)]


def as_json(number: Fraction) -> float:
    return int(number) if number.denominator == 1 else float(number)


def _numbers(node: Json) -> Iterator[float]:
    lows, highs = bounds(node, "minimum", "exclusiveMinimum"), bounds(node, "maximum", "exclusiveMaximum")
    step = next(iter(bounds(node, "multipleOf")), Fraction(1))
    if "number" not in kinds(node):
        step = Fraction(step.numerator)
    start = max([1, *(math.ceil(low / step) for low in lows)])
    start = min([start, *(math.floor(high / step) for high in highs)])
    for distance in range(16):
        yield from (as_json(turns * step) for turns in dict.fromkeys([start + distance, start - distance]))
    if lows and highs:
        yield as_json((max(lows) + min(highs)) / 2)


def _strings(node: Json) -> Iterator[str]:
    shortest, longest = min(int(node.get("minLength", 0)), MAX_TEXT), int(node.get("maxLength", MAX_TEXT))
    if node.get("format") in _FORMATS:
        yield _FORMATS[node["format"]]
    if node.get("contentEncoding") == "base64":
        yield _FORMATS["base64"]
    yield from (text.ljust(shortest, text[-1])[:longest] for text in _STRINGS)
    if isinstance(node.get("pattern"), str):
        for stretch in dict.fromkeys([0, 1, shortest // 2, max(shortest - 1, 0), shortest]):
            if (text := likely_match(node["pattern"], stretch)) is not None:
                yield from dict.fromkeys([text, text.ljust(shortest, "a")[:longest]])

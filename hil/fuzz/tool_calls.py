"""Whole sets of arguments for the allowed tools: valid ones, near misses, and several edges at once."""

import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from hypothesis import HealthCheck, given, settings
from hypothesis.strategies import SearchStrategy, fixed_dictionaries
from hypothesis_jsonschema import from_schema

from hil.arguments.near_misses import near_misses
from hil.fuzz.slots import Slot
from hil.fuzz.steps import Case, Step
from hil.fuzz.surface import ARGUMENTS, Surface, Tool
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

Filling = tuple[Slot, bytes]

_MAX_CHOICES = 6
_MAX_PAIRED = 12
_MAX_SCHEMA_CHARS = 4000
# The library gives these no deadline, and the schema is the device's.
_COSTLY = re.compile(
    r'"(pattern|patternProperties|\$ref|allOf|oneOf|not|if)":|"min(Items|Length|Prop\w+)": \d{3}'
)
_OF_A_PLAIN_OBJECT = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "title",
    "description",
    "$schema",
}


def _case(surface: Surface, tool: Tool, arguments: object) -> Case:
    return (Step("send", jsonrpc.encode(surface.call(tool, arguments))),)


def missed(surface: Surface) -> Iterator[Case]:
    """Arguments that break exactly one constraint. The tools take turns."""
    each = [[(tool, miss) for miss in near_misses(tool.listing, tool.arguments)] for tool in surface.tools]
    for tool, miss in filter(None, itertools.chain(*itertools.zip_longest(*each))):
        yield _case(surface, tool, miss.arguments)


def drawn(surface: Surface, random: Random) -> Iterator[Case]:
    """Valid arguments from Hypothesis."""
    draws = [(tool, draw) for tool in surface.tools if (draw := _drawer(tool))]
    while draws:
        tool, draw = entry = random.choice(draws)
        try:
            # Small bytes make for small numbers and common characters.
            mask = random.choice([0xFF, 0xFF, 0x8F, 0x81])
            found = draw(random.randbytes(1024).translate(bytes(byte & mask for byte in range(256))))
        except Exception:  # an odd schema can make the library raise nearly anything
            draws.remove(entry)
            continue
        yield _case(surface, tool, found[0] if found else tool.arguments)


def _drawer(tool: Tool) -> Callable[[bytes], list[Any]] | None:
    """Through `fuzz_one_input`, whose values depend on nothing but the bytes that it is given."""
    text = json.dumps(tool.schema.root)
    if not (tool.arguments or tool.optional) or len(text) > _MAX_SCHEMA_CHARS or _COSTLY.search(text):
        return None
    found: list[Any] = []

    def keep(arguments: Any) -> None:
        found[:] = [arguments]

    def draw(choices: bytes) -> list[Any]:
        found.clear()
        with warnings.catch_warnings(action="ignore"):
            test.hypothesis.fuzz_one_input(choices)
        return found

    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        strategy = _strategy({"type": "object", "additionalProperties": False, **tool.schema.root})
        quick = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
        test: Any = quick(given(strategy)(keep))
        return draw
    return None


def _strategy(schema: Any) -> SearchStrategy[Any]:
    """For an object, the library would work out each member's strategy anew at every draw."""
    members, required = dig(schema, "properties"), dig(schema, "required") or []
    is_plain = dig(schema, "type") == "object" and schema.keys() <= _OF_A_PLAIN_OBJECT
    if not (is_plain and members and members.keys() >= {*required}):
        return from_schema(schema)
    optional = {name: _strategy(member) for name, member in members.items()}
    return fixed_dictionaries(
        {name: optional.pop(name) for name in dict.fromkeys(required)}, optional=optional
    )


def combined(surface: Surface, slots: list[Slot], random: Random) -> Iterator[Case]:
    """Edges in several arguments of one call, most of them valid, for defects that need two things."""
    by_tool = [
        (tool, own)
        for tool in surface.tools
        if len(own := [s for s in slots if s.template.tool is tool and s.span.path != ARGUMENTS]) > 1
    ]
    pairs = [pair for tool, own in by_tool for pair in _choices_with_edges(tool, own)]
    random.shuffle(pairs)
    for tool, *fillings in pairs:
        payload = jsonrpc.encode(surface.call(tool, tool.arguments | tool.optional))
        for slot, value in fillings:
            payload = slot.put(value, payload)
        yield (Step("send", payload),)
    while by_tool:
        tool, own = random.choice(by_tool)
        optional = {name: value for name, value in tool.optional.items() if random.random() < 0.6}
        payload = jsonrpc.encode(surface.call(tool, tool.arguments | optional))
        for slot in random.sample(own, min(len(own), random.randint(2, 5))):
            tries = (slot.random_value(random) for _ in range(6))
            valid = (v for v in tries if tool.schema.accepts(jsonrpc.decode(v).value, slot.node))
            payload = slot.put(next(valid, slot.plain), payload)
        yield (Step("send", payload),)


def _choices_with_edges(tool: Tool, slots: list[Slot]) -> Iterator[tuple[Tool, Filling, Filling]]:
    """Each mode or switch of a tool, with the most telling valid values of each other argument."""

    def valid(slot: Slot) -> list[bytes]:
        fitting = (v for v in slot.values[0] if tool.schema.accepts(jsonrpc.decode(v).value, slot.node))
        return [value for value in dict.fromkeys(fitting) if value != slot.plain][:_MAX_CHOICES]

    slots = slots[:_MAX_PAIRED]
    if choices := [slot for slot in slots if "enum" in slot.node or slot.node.get("type") == "boolean"]:
        fillings = [(slot, value) for slot in slots for value in valid(slot)]
        for choice, edge in itertools.product([f for f in fillings if f[0] in choices], fillings):
            if edge[0] not in choices:
                yield tool, choice, edge

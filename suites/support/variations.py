"""Other valid arguments for a call, to make a tool do something else than it did before."""

from collections.abc import Iterator

from hil.arguments.json_schema import Schema, schema_of
from hil.client.reply import objects
from hil.wire.jsonrpc import Json, dig
from suites.support.durations import time_units

SMALL_RANGE = 128


def with_value(tool: Json, arguments: Json, name: str, value: object) -> Json | None:
    """The arguments with one replaced, if the tool's schema still accepts them."""
    changed = {**arguments, name: value}
    schema = tool.get("inputSchema")
    return changed if isinstance(schema, dict) and schema_of(schema).accepts(changed) else None


def slightly_changed(tool: Json, arguments: Json) -> Json | None:
    """The arguments with each moved by one step, where it can be. None if none can."""
    changed = arguments
    for name, value in arguments.items():
        schema = dig(tool, "inputSchema", "properties", name)
        options = (with_value(tool, changed, name, other) for other in _neighbours(value, schema))
        changed = next(filter(None, options), changed)
    return None if changed is arguments else changed


def small_ranges(tool: Json, arguments: Json) -> Iterator[list[Json]]:
    """For each argument that has few valid values, and is no length of time, the calls with each of them."""
    properties, durations = dig(tool, "inputSchema", "properties"), time_units(tool)
    for name, node in properties.items() if isinstance(properties, dict) else ():
        values = [] if name in durations else _few_values(schema_of(tool["inputSchema"]), node)
        if calls := list(filter(None, (with_value(tool, arguments, name, value) for value in values))):
            yield calls


def _few_values(schema: Schema, node: object, *, is_branch: bool = False) -> list[object]:
    """Also values at an exclusive bound. The schema then decides."""
    node = schema.follow(dig(node, "$ref")) or node
    if not isinstance(node, dict):
        return []
    if isinstance(choices := node.get("enum"), list):
        return choices[:SMALL_RANGE]
    if "const" in node and is_branch:
        return [node["const"]]
    if isinstance(branches := node.get("oneOf", node.get("anyOf")), list) and not is_branch:
        found = (_few_values(schema, each, is_branch=True) for each in objects(branches)[:SMALL_RANGE])
        return [value for values in found for value in values][:SMALL_RANGE]
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "boolean" in types:
        return [False, True]
    # Firmware often calls a pin or a channel a number.
    low = _whole(node.get("minimum", node.get("exclusiveMinimum")))
    high = _whole(node.get("maximum", node.get("exclusiveMaximum")))
    if low is None or high is None or high - low >= SMALL_RANGE:
        return []
    return list(range(low, high + 1)) if "integer" in types or "number" in types else []


def _whole(bound: object) -> int | None:
    if isinstance(bound, float) and bound.is_integer():
        return int(bound)
    return bound if type(bound) is int else None


def _neighbours(value: object, schema: object) -> Iterator[object]:
    if isinstance(choices := dig(schema, "enum"), list):
        yield from (choice for choice in choices if choice != value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1)
    elif value == "a":  # any other string has a format or came from a profile, so it means something
        yield "b"

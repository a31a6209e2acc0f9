"""Other valid arguments for a call, to make a tool do something else than it did before."""

from collections.abc import Iterator

from hil.arguments.json_schema import schema_of
from hil.wire.jsonrpc import Json, dig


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


def _neighbours(value: object, schema: object) -> Iterator[object]:
    if isinstance(choices := dig(schema, "enum"), list):
        yield from (choice for choice in choices if choice != value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1)
    elif value == "a":  # any other string has a format or came from a profile, so it means something
        yield "b"

"""The HTTP headers that repeat parts of a request's body, from 2026-07-28 on."""

import base64
import json
import re
from collections.abc import Iterator, Mapping

from hil.wire.jsonrpc import dig
from hil.wire.stateless import DISCOVER

METHOD_HEADER = "Mcp-Method"
NAME_HEADER = "Mcp-Name"
MARK = "x-mcp-header"
NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

# For each header, the path of the argument that it repeats.
Marks = Mapping[str, tuple[str, ...]]

_PLAIN = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")


def in_base64(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def header_value(value: str | float) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text if _PLAIN.fullmatch(text) else in_base64(text)


def marked_properties(schema: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    """The schemas with a mark that `properties` alone lead to, which are all that count."""
    properties = dig(schema, "properties")
    for name, member in properties.items() if isinstance(properties, dict) else ():
        if isinstance(member, dict) and MARK in member:
            yield (*path, name), member
        yield from marked_properties(member, (*path, name))


def marks_of(tool: object) -> Marks:
    """Without a mark that is no header name: the device's text must not shape our requests."""
    return {
        f"Mcp-Param-{name}": path
        for path, schema in marked_properties(dig(tool, "inputSchema"))
        if isinstance(name := dig(schema, MARK), str) and TOKEN.fullmatch(name)
    }


def mirrored_headers(message: object, marks: Mapping[str, Marks]) -> dict[str, str]:
    """A body without a method gets one in its header all the same, so that only the body is at fault."""
    if not isinstance(method := dig(message, "method"), str):
        return {METHOD_HEADER: DISCOVER}
    values = {METHOD_HEADER: method}
    if method in NAMED_BY and isinstance(name := dig(message, "params", NAMED_BY[method]), str):
        values[NAME_HEADER] = name
        for header, path in marks.get(name, {}).items() if method == "tools/call" else ():
            values[header] = dig(message, "params", "arguments", *path)
    return {
        header: header_value(each) for header, each in values.items() if isinstance(each, str | int | float)
    }

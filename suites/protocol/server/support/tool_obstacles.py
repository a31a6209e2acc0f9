"""What clients and model APIs refuse in one tool's listing. Each function completes 'The tool "NAME" ...'.

The rules in fixtures/clients read these texts to tell which clients are meant.
"""

import re
from collections.abc import Iterator

from hil.json_values import as_object
from hil.text import printable
from hil.wire.clients import lowest_limit
from hil.wire.jsonrpc import Json, dig

_COMBINATORS = ("oneOf", "anyOf", "allOf")
_ODD_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_PORTABLE_FORMATS = ("date-time", "enum")
_DIALECT_2020 = "https://json-schema.org/draft/2020-12/schema"
# An escape, a character class, or the start of a special group. The pattern itself is never run.
_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\\\]])*+\]?|\(\?<?.", re.DOTALL)
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_JAVASCRIPT_ESCAPES = r"^$\.*+?()[]{}|/0123456789bBcdDfknpPrsStuvwWx"  # with the u flag, as Ajv compiles


def name_characters(tool: Json) -> Iterator[str]:
    if odd := _ODD_IN_A_NAME.findall(tool["name"]):
        worst = next((each for each in odd if each != "."), ".")
        plain = printable(_ODD_IN_A_NAME.sub("_", tool["name"]), 64)
        yield f"has '{worst}' in its name: rename it to {plain}"


def name_length(tool: Json) -> Iterator[str]:
    if (length := len(tool["name"])) > (limit := lowest_limit("compat.name-length")):
        yield f"has a name of {length} characters: shorten it to well under {limit}"


def description(tool: Json) -> Iterator[str]:
    text, limit = tool.get("description"), lowest_limit("compat.descriptions")
    if not isinstance(text, str) or not text.strip():
        yield "has no description: add one"
    elif len(text) > limit:
        yield f"has a description of {len(text)} characters: shorten it to {limit}"


def argument_names(tool: Json) -> Iterator[str]:
    for name in as_object(dig(tool, "inputSchema", "properties")):
        if not _ARGUMENT_NAME.fullmatch(name):
            yield f'has the argument "{printable(name, 80)}": use up to 64 letters, digits, _, . and -'


def argument_types(tool: Json) -> Iterator[str]:
    for where, node in _arguments(tool):
        if not any(keyword in node for keyword in ("type", "$ref", *_COMBINATORS)):
            yield f"has no type for {where}: add one"


def array_items(tool: Json) -> Iterator[str]:
    for where, node in _arguments(tool):
        if isinstance(node.get("items"), list):
            yield f"has a list as items for {where}: give all items one schema"
        elif "array" in _types(node) and "items" not in node:
            yield f"has an array with no items for {where}: add items, with their type"


def root(tool: Json) -> Iterator[str]:
    for keyword in _COMBINATORS:
        if keyword in as_object(tool.get("inputSchema")):
            yield f"has {keyword} at the root of its inputSchema: check that in code instead"


def object_properties(tool: Json) -> Iterator[str]:
    if _types(schema := as_object(tool.get("inputSchema"))) == ["object"] and "properties" not in schema:
        yield 'has an inputSchema with no properties: add "properties": {}'
    for where, node in _arguments(tool):
        if "object" in (types := _types(node)):
            if not node.get("properties") and not any(keyword in node for keyword in _COMBINATORS):
                yield f"has an object with no properties for {where}: describe its members"
        elif types and (extra := [key for key in ("properties", "required") if _is_container(node.get(key))]):
            yield f"has {extra[0]} on {where}, which is not an object: leave that out"


def enum_values(tool: Json) -> Iterator[str]:
    for where, node in _arguments(tool):
        if not isinstance(values := node.get("enum"), list):
            continue
        if any(isinstance(value, int | float) for value in values):
            yield f"has an enum that is not of strings for {where}: use strings, or minimum and maximum"
        elif "" in values:
            yield f"has an empty string in the enum for {where}: make the argument optional instead"


def keywords(tool: Json) -> Iterator[str]:
    for where, node in [("its inputSchema", as_object(tool.get("inputSchema"))), *_arguments(tool)]:
        if "$ref" in node:
            yield f"has $ref in {where}: write the schema out in its place"
        if node.get("additionalProperties") == {}:
            yield f"has additionalProperties: {{}} in {where}: leave it out"
        if "exclusiveMinimum" in node or "exclusiveMaximum" in node:
            yield f"has exclusive bounds in {where}: use minimum and maximum"
        if isinstance(node.get("type"), list):
            yield f"has a list as type in {where}: name one type"
        if _types(node) == ["string"] and (form := node.get("format", "enum")) not in _PORTABLE_FORMATS:
            yield f"has the format {printable(str(form), 40)} in {where}: say that in the description instead"


def patterns(tool: Json) -> Iterator[str]:
    for where, node in _arguments(tool):
        if any(token in _LOOKAROUNDS for token in _pattern_tokens(node)):
            yield f"has a lookaround in the pattern for {where}: check that in code instead"


def output_schema(tool: Json) -> Iterator[str]:
    schema = as_object(tool.get("outputSchema"))
    if isinstance(dialect := schema.get("$schema"), str) and dialect.removesuffix("#") != _DIALECT_2020:
        yield f"declares the dialect {printable(dialect, 60)} in its outputSchema: leave $schema out"
    for path, node in _below(schema, ""):
        if odd := next(filter(None, map(_refused_by_javascript, _pattern_tokens(node))), None):
            where = f"the pattern for the output {printable(path, 80)}"
            yield f"has {odd} in {where}, which JavaScript refuses: remove it"


def _arguments(tool: Json) -> Iterator[tuple[str, Json]]:
    for path, node in _below(as_object(tool.get("inputSchema")), ""):
        yield f"the argument {printable(path, 80)}", node


def _below(node: Json, path: str) -> Iterator[tuple[str, Json]]:
    """The schema of each value inside this one, with its path."""
    members = {
        **as_object(node.get("$defs")),
        **as_object(node.get("definitions")),
        **as_object(node.get("properties")),
    }
    children = [(f"{path}.{name}".removeprefix("."), child) for name, child in members.items()]
    if node.get("items"):  # {} is the usual way to say "any"
        children.append((f"{path}[]", node["items"]))
    for inner, child in children:
        if isinstance(child, dict) or child is True:
            yield inner, as_object(child)
            yield from _below(as_object(child), inner)
    for keyword in _COMBINATORS:
        for option in map(as_object, node[keyword] if isinstance(node.get(keyword), list) else ()):
            if path and "type" not in node:  # else it only adds constraints to a value that has a type
                yield path, option
            if "type" not in node or "type" in option:
                yield from _below(option, path)


def _pattern_tokens(node: Json) -> list[str]:
    return _PATTERN_TOKEN.findall(pattern) if isinstance(pattern := node.get("pattern"), str) else []


def _refused_by_javascript(token: str) -> str | None:
    if token.startswith("("):
        return None if token.startswith(("(?:", "(?=", "(?!", "(?<")) else token
    allowed = _JAVASCRIPT_ESCAPES + "-" * token.startswith("[")
    return next((each for each in re.findall(r"(?s)\\.", token) if each[1] not in allowed), None)


def _types(node: Json) -> list[object]:
    named = node.get("type", [])
    return named if isinstance(named, list) else [named]


def _is_container(value: object) -> bool:
    return isinstance(value, dict | list)

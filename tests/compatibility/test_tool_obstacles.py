"""What is found in one tool's listing, and what is left alone."""

import pytest

from suites.protocol.server.support import tool_obstacles as find

FINDERS = [
    *(find.argument_names, find.argument_types, find.array_items, find.root, find.object_properties),
    *(find.enum_values, find.keywords, find.patterns, find.output_schema, find.description),
]
TEXT = {"type": "string"}


def found(schema):
    tool = {"name": "a", "description": "A", "inputSchema": {"type": "object", "properties": {"x": schema}}}
    return [text.partition(": ")[0] for finder in FINDERS for text in finder(tool)]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (True, "has no type for the argument x"),
        ({"enum": ["a"]}, "has no type for the argument x"),
        (
            {"type": "array", "items": {"type": "object", "properties": {"y": {}}}},
            "has no type for the argument x[].y",
        ),
        ({"anyOf": [TEXT, {"type": "array"}]}, "has an array with no items for the argument x"),
        ({"type": "array", "items": [TEXT]}, "has a list as items for the argument x"),
        (TEXT | {"enum": ["a", ""]}, "has an empty string in the enum for the argument x"),
        (TEXT | {"properties": {}}, "has properties on the argument x, which is not an object"),
        (TEXT | {"format": "uri"}, "has the format uri in the argument x"),
        ({"$ref": "#/$defs/a"}, "has $ref in the argument x"),
        ({"type": "number", "exclusiveMinimum": 0}, "has exclusive bounds in the argument x"),
        (TEXT | {"pattern": "a(?<!b)"}, "has a lookaround in the pattern for the argument x"),
    ],
)
def test_an_obstacle_is_found_at_any_depth(schema, expected):
    assert found(schema) == [expected]


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [TEXT, {"type": "null"}], "default": {"type": "array"}},
        {"type": "array", "items": {}},
        {
            "type": "object",
            "properties": {"$ref": TEXT, "items": TEXT, "enum": TEXT},
            "additionalProperties": False,
        },
        {"type": "object", "properties": {"a": TEXT}, "oneOf": [{"properties": {"a": {"minLength": 1}}}]},
        TEXT | {"pattern": r"\(?=[(?!]", "format": "date-time"},
    ],
)
def test_what_only_looks_like_one_is_not(schema):
    assert found(schema) == []


@pytest.mark.parametrize("junk", [None, 1, "a", [], [[]], [{}], {"a": []}])
def test_a_broken_schema_breaks_no_check(junk):
    keywords = ("type", "items", "properties", "enum", "anyOf", "pattern", "format", "$defs", "required")
    for schema in (junk, dict.fromkeys(keywords, junk), *(TEXT | {keyword: junk} for keyword in keywords)):
        tool = {"name": "a", "description": junk, "inputSchema": schema, "outputSchema": schema}
        assert all(isinstance(text, str) for finder in FINDERS for text in [*finder(tool), *found(schema)])

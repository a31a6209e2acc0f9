"""Arguments that break one constraint."""

import copy

import jsonschema
import pytest

from hil.arguments.generate import valid_arguments
from hil.arguments.near_misses import MAX_MISSES, near_misses
from tests.client.schema_samples import HOSTILE, NODES, tool_with


def misses_of(tool):
    return near_misses(tool, valid_arguments(tool) or {})


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_each_breaks_the_schema_in_one_place(node):
    tool = tool_with(node)
    arguments = valid_arguments(tool)
    untouched = copy.deepcopy(arguments)
    misses = near_misses(tool, arguments)
    assert misses
    assert misses == near_misses(tool, arguments)
    assert arguments == untouched
    for miss in misses:
        errors = jsonschema.Draft202012Validator(tool["inputSchema"]).iter_errors(miss.arguments)
        broken = sorted(error.validator for error in errors)
        assert len(broken) == 1 or broken == ["enum", "type"], miss.label


@pytest.mark.parametrize(
    ("sample", "kind", "label", "value"),
    [
        ("reference", "range", "value below its minimum", 2),
        ("reference", "range", "value above its maximum", 10),
        ("reference", "overflow", "value raised by 2**32", 2**32 + 3),
        ("reference", "type", "value as a fraction", 3.5),
        ("reference", "null", "value as null", None),
        ("nullable", "range", "value above its maximum", 10),
        ("escaped-reference", "value", "value outside its allowed values", "xx"),
        ("step", "range", "value below its minimum", 100),
        ("step", "range", "value above its maximum", 225),
        ("step", "value", "value off its step", 126),
        ("open-interval", "range", "value above its maximum", 1),
        ("mac", "value", "value against its pattern", "11:11:11:11:11:1~"),
        ("short-text", "size", "value too short", "a"),
        ("short-text", "size", "value too long", "aaaaa"),
        ("set", "value", "value with an item twice", [1, 2, 1]),
        ("tuple", "size", "value too long", [False, 2, 2]),
        ("map", "type", "value.mcp_hil_extra as a string", {"mcp_hil_extra": "mcp-hil"}),
        ("nested", "missing", "value[0].at left out", [{}]),
        ("nested", "range", "value[0].at above its maximum", [{"at": 10}]),
    ],
)
def test_constraint_is_tried(sample, kind, label, value):
    found = {miss.label: (miss.kind, miss.arguments) for miss in misses_of(tool_with(NODES[sample]))}
    assert found[label] == (kind, {"value": value})


def test_optional_members_are_tried_and_told_apart():
    schema = {"properties": {"on": {"type": "boolean"}}, "additionalProperties": False}
    assert {miss.label: miss.kind for miss in misses_of({"inputSchema": schema})} == {
        "arguments with a member that it forbids": "harmless",
        "on as null": "harmless",
        "on as a string": "type",
    }


def test_url_with_a_real_default_is_never_dropped_or_changed():
    url = {"type": "string", "default": "https://example.org/a", "maxLength": 40}
    schema = {"properties": {"data": url, "level": NODES["step"]}, "required": ["data"]}
    assert {miss.arguments["data"] for miss in misses_of({"inputSchema": schema})} == {
        "https://mcp-hil.invalid/"
    }


def test_invalid_arguments_have_no_near_misses():
    assert near_misses(tool_with(NODES["step"]), {"value": "x"}) == []


@pytest.mark.parametrize("node", HOSTILE.values(), ids=HOSTILE)
def test_hostile_schema_gives_a_bounded_list(node):
    assert len(near_misses(tool_with(node), {"value": "a"})) <= MAX_MISSES

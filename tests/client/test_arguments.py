"""Valid arguments from schemas, sane and hostile."""

import socket

import jsonschema
import pytest

from hil.arguments.generate import valid_arguments
from hil.arguments.json_schema import schema_of
from tests.client.schema_samples import HOSTILE, NODES, tool_with


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_arguments_fit_the_schema(node):
    tool = tool_with(node)
    arguments = valid_arguments(tool)
    assert arguments is not None
    jsonschema.validate(arguments, tool["inputSchema"], format_checker=jsonschema.FormatChecker())


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": 0.5}, 0.25),
        ({"type": "array", "items": [{"const": 1}, {"type": "boolean"}]}, [1, False]),
        ({"type": "number", "multipleOf": 0.1, "minimum": 0.25}, 0.3),
        ({"type": "string", "pattern": r"^\p{Lu}$"}, "A"),
        ({"type": "integer", "minimum": 5, "default": 0}, 5),
    ],
    ids=["draft-4-bound", "draft-7-tuple", "decimal-step", "unicode-class", "bad-default"],
)
def test_schemas_that_the_plain_library_misjudges(node, expected):
    assert valid_arguments(tool_with(node)) == {"value": expected}


def test_defaults_are_sent_but_waits_are_cut_short():
    properties = {"mode": {"default": "eco"}, "duration": {"type": "number", "default": 60}, "note": {}}
    assert valid_arguments({"inputSchema": {"properties": properties}}) == {"mode": "eco", "duration": 1}


@pytest.mark.parametrize(
    ("name", "node", "expected"),
    [
        ("image", {"type": "string", "format": "uri"}, "https://mcp-hil.invalid/"),
        ("otaUrl", {"type": "string", "pattern": "^http://"}, "http://mcp-hil.invalid/"),
        ("mqtt_host", {"type": "string"}, "mcp-hil.invalid"),
        ("peer", {"type": "string", "format": "ipv4"}, "mcp-hil.invalid"),
        ("ntp", {"type": "string", "examples": ["time.example.org"]}, "mcp-hil.invalid"),
        ("feeds", {"items": {"format": "uri"}, "default": ["https://example.org/a"]}, []),
        ("source", {"enum": ["https://example.org/a", "flash"]}, "flash"),
        ("source", {"const": "https://example.org/a"}, None),
        ("peer", {"type": "string", "pattern": r"^(\d{1,3}\.){3}\d{1,3}$"}, None),
    ],
)
def test_only_reserved_hosts_are_named(name, node, expected):
    assert valid_arguments(tool_with(node, name)) == (None if expected is None else {name: expected})


def test_optional_url_is_overridden():
    schema = {"properties": {"data": {"type": "string", "default": "https://example.org/a"}}}
    assert valid_arguments({"inputSchema": schema}) == {"data": "https://mcp-hil.invalid/"}


def test_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        tool = tool_with({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema"})
        valid_arguments(tool)
        assert schema_of(tool["inputSchema"]).accepts({"value": 1}) is None
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("node", HOSTILE.values(), ids=HOSTILE)
def test_hostile_schema_gives_small_arguments_or_none(node):
    assert len(repr(valid_arguments(tool_with(node)))) < 100_000


@pytest.mark.parametrize(
    ("schema", "in_2020", "in_every_draft"),
    [
        ({"properties": {"a": {"pattern": r"\p{L}"}, "$ref": {"const": {"$ref": "#/x"}}}}, False, False),
        ({"properties": {"a": {"items": [{}]}}}, True, False),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{}]}, False, False),
        ({"$schema": "https://dialect.invalid/", "type": "int"}, False, False),
        ({"properties": {"a": {"type": "int"}}}, True, True),
        ({"properties": {"default": {"$ref": "#/$defs/gone"}}}, True, True),
    ],
)
def test_flaws_depend_on_the_dialect(schema, in_2020, in_every_draft):
    assert bool(schema_of(schema).flaw(any_draft=False)) is in_2020
    assert bool(schema_of(schema).flaw(any_draft=True)) is in_every_draft

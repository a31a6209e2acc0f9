"""What is generated for tools that the fuzzer has never seen."""

import itertools
import subprocess
import sys
import zlib

import pytest

from hil.arguments.generate import valid_arguments
from hil.data import ROOT
from hil.fuzz import inputs
from hil.fuzz.request_meta import stamped
from hil.fuzz.steps import Step
from hil.fuzz.surface import Surface, Tool
from hil.fuzz.traits import Describer
from hil.transports.streamable_http import StreamableHttp
from hil.wire.jsonrpc import decode, dig
from tests.support.runs import clean_environment

STEP = {"type": "object", "properties": {"label": {"type": "string"}}}
PROPERTIES = {
    "title": {"type": "string", "maxLength": 12},
    "mode": {"enum": ["eco", "boost", "away"]},
    "note": {"type": "string"},
    "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["title", "mode"], "$defs": {"step": STEP}}


def generated(seed, *schemas, count=3000):
    listings = [{"name": f"tool{number}", "inputSchema": schema} for number, schema in enumerate(schemas)]
    tools = [Tool(listing["name"], listing, valid_arguments(listing) or {}) for listing in listings]
    return list(itertools.islice(inputs.cases(Surface("2025-11-25", {}, tools), StreamableHttp, seed), count))


def digest(seed):
    simple = {"type": "object", "properties": {"note": PROPERTIES["note"]}}
    return zlib.crc32(repr(generated(seed, SCHEMA, simple, count=200)).encode())


def test_the_seed_alone_decides_the_inputs():
    code = f"from {__name__} import digest; print(digest(5))"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT, env=clean_environment(), timeout=120
    )
    assert int(printed) == digest(5) != digest(6)


def test_an_empty_method_is_not_taken_for_a_response():
    case = (Step("send", b'{"jsonrpc":"2.0","id":100000,"method":""}'),)
    assert Describer(Surface("2025-11-25", {}, [])).cause(case, case).label == "empty text in method"


def test_the_corners_of_a_schema_are_reached():
    messages = [decode(step.payload).value for case in generated(1, SCHEMA) for step in case]
    calls = [a for message in messages if isinstance(a := dig(message, "params", "arguments"), dict)]
    labels = [dig(s[0], "label") for call in calls if isinstance(s := call.get("steps"), list) and s]
    assert "😀" * 12 in [call.get("title") for call in calls]
    assert "a" * 256 in labels
    assert any(call.get("mode") == "away" and len(str(call.get("note"))) > 64 for call in calls)


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"properties": 7, "required": "a"},
        {"properties": {"a": {"$ref": "#"}, "b": True, "c": {"type": "strnig"}}},
        {"properties": {"a": {"$ref": "https://mcp-hil.invalid/schema"}}},
        {"properties": {"a": {"type": "string", "pattern": "(a+)+$", "minLength": 10**9}}},
        {"properties": {"a": {"type": "integer", "minimum": 5, "maximum": 1}, "b": {"enum": 3}}},
        {
            "properties": {
                "a": {"type": "array", "maxItems": 1e308},
                "b": {"type": "number", "maximum": 1e999},
            }
        },
    ],
)
def test_a_broken_schema_does_not_stop_the_inputs(schema):
    assert len(generated(1, schema, count=500)) == 500


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (b"", b',"params":{"_meta":{"v":1}}'),
        (b',"params":{"a":1e999}', b',"params":{"a":1e999,"_meta":{"v":1}}'),
        (b',"params":{"_meta":{"a":"\xff"}}', b',"params":{"_meta":{"a":"\xff","v":1}}'),
        (b',"params":[]', b',"params":[]'),
    ],
)
def test_the_fields_of_a_stateless_request_leave_its_other_bytes_alone(rest, expected):
    request = b'{"id":1,"method":"a"%b}'
    assert stamped(request % rest, {"v": 1}) == request % expected

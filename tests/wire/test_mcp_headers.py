import pytest

from hil.wire.jsonrpc import request
from hil.wire.mcp_headers import header_value, marks_of, mirrored_headers


@pytest.mark.parametrize("value", ["", "a b", "file:///a?b=c", "=?BASE64?a?="])
def test_plain_text_stays_as_it_is(value):
    assert header_value(value) == value


@pytest.mark.parametrize(
    ("value", "encoded"),
    [(" a", "IGE="), ("a\n", "YQo="), ("é", "w6k="), ("=?base64??=", "PT9iYXNlNjQ/Pz0=")],
)
def test_what_a_header_cannot_hold_is_in_base64(value, encoded):
    assert header_value(value) == f"=?base64?{encoded}?="


def test_marked_arguments_become_headers_unless_the_mark_is_no_header_name():
    marked = {name: {"x-mcp-header": name} for name in ("On", "Gone", "Evil: 1\r\nX")}
    tool = {"inputSchema": {"properties": {"inner": {"properties": marked}}}}
    call = request(1, "tools/call", {"name": "t", "arguments": {"inner": {"On": True, "Evil: 1\r\nX": 1}}})
    assert mirrored_headers(call, {"t": marks_of(tool)}) == {
        "Mcp-Method": "tools/call",
        "Mcp-Name": "t",
        "Mcp-Param-On": "true",
    }

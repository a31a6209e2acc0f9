"""Request ids."""

import pytest

from hil.client.connection import next_id
from hil.client.session import ClientSession
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import same_id
from suites.protocol.server.support.probing import NO_SUCH_METHOD, expect_refused, probe
from suites.support.checks import expect_none

pytestmark = pytest.mark.conformance

IDS = {
    "zero": 0,
    "negative": -1,
    "past-int32": 2**31,
    "past-uint32": 2**32 + 1,
    "sixteen-digits": 5_000_000_000_000_001,
    "largest-exact": 2**53 - 1,
    "word": "first",
    "digits-in-a-string": "17",
    "empty": "",
    "non-ascii": "é漢\U0001f50c",
    "escapes": 'a"b\\c\n',
    "uuid": "3f2b8c1e-7a44-4d0b-9c55-0e6f1a2b3c4d",
    "long": "x" * 200,
}


@requirement("jsonrpc.response-id")
@pytest.mark.parametrize("request_id", IDS.values(), ids=IDS)
def test_reply_carries_the_request_id(mcp: ClientSession, request_id: object) -> None:
    returned = mcp.request(mcp.idle_method, id=request_id).id
    assert same_id(returned, request_id), f"The id {request_id!r} came back as {returned!r}."


@requirement("jsonrpc.response-id")
@pytest.mark.parametrize("request_id", [77, "seventy-seven"], ids=["number", "string"])
def test_error_carries_the_request_id(mcp: ClientSession, request_id: object) -> None:
    returned = mcp.request(NO_SUCH_METHOD, id=request_id).id
    assert same_id(returned, request_id), f"The id {request_id!r} came back as {returned!r}."


@requirement("jsonrpc.any-id")
def test_every_kind_of_id_is_served(mcp: ClientSession) -> None:
    number = next_id()
    kinds = {
        "a number": number,
        "the same number in a string": str(number),
        "a negative number": -number,
        "a number past 32 bits": 2**32 + number,
        "a UUID": f"3f2b8c1e-7a44-4d0b-9c55-{number:012}",
    }
    replies = {kind: mcp.request(mcp.idle_method, id=request_id) for kind, request_id in kinds.items()}
    if replies["a number"].is_error:
        raise SkipCheck(f"the device refuses {mcp.idle_method} with any id, which another check reports")
    expect_none(
        f"A request whose id is {kind} got {reply.summary}."
        for kind, reply in replies.items()
        if reply.is_error
    )


@requirement("jsonrpc.null-id")
def test_null_id_is_refused(mcp: ClientSession) -> None:
    expect_refused(probe(mcp, b'{"jsonrpc":"2.0","id":null,"method":"<idle>"}'), "A request with a null id")


@requirement("jsonrpc.unreadable-id")
def test_error_for_unreadable_input_has_no_id(mcp: ClientSession) -> None:
    mcp.fence()  # leaves an id behind for careless firmware to reuse
    replies = [reply for text in (b"not json", b"42") for reply in probe(mcp, text).replies if reply.is_error]
    if not replies:
        raise SkipCheck("the device sends no JSON-RPC error for unreadable input")
    assert all(reply.id is None for reply in replies), "The error for input that has no id carries one."

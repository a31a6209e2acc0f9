"""Request ids."""

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import request, same_id
from suites.protocol.server.support.probing import (
    NO_SUCH_METHOD,
    expect_refused,
    fresh_request,
    probe,
    was_served,
)
from suites.support.checks import expect, expect_none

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
def test_reply_carries_the_request_id(
    mcp: ClientSession, mcp_context: CheckContext, request_id: object
) -> None:
    _expect_id_back(mcp_context, mcp, mcp.idle_method, request_id)


@requirement("jsonrpc.response-id")
@pytest.mark.parametrize("request_id", [77, "seventy-seven"], ids=["number", "string"])
def test_error_carries_the_request_id(
    mcp: ClientSession, mcp_context: CheckContext, request_id: object
) -> None:
    if not probe(mcp, fresh_request(NO_SUCH_METHOD)).replies:
        raise CheckPrevented(blocked_by="jsonrpc.method-not-found")
    _expect_id_back(mcp_context, mcp, NO_SUCH_METHOD, request_id)


@requirement("jsonrpc.any-id")
def test_every_kind_of_id_is_served(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"A request whose id is {kind} got {sent.summary}.", sent)
        for kind, sent in mcp_context.once(_try_kinds).items()
        if not was_served(sent)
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
    for reply in replies:
        expect(reply.id is None, "The error for input that has no id carries one.", reply)


def _try_kinds(context: CheckContext) -> dict[str, Sent]:
    mcp, number = context.connect(), next_id()
    mcp.request(mcp.carrier, id=number)
    kinds = {
        "the same number in a string": str(number),
        "a negative number": -number,
        "a number past 32 bits": 2**32 + number,
        "a UUID": f"3f2b8c1e-7a44-4d0b-9c55-{number:012}",
    }
    outcomes = {kind: probe(mcp, request(request_id, mcp.carrier)) for kind, request_id in kinds.items()}
    context.release(mcp)
    return outcomes


def _expect_id_back(context: CheckContext, mcp: ClientSession, method: str, request_id: object) -> None:
    """A request that is turned down for its id breaks jsonrpc.any-id, and has no reply to look at."""
    sent = probe(mcp, request(request_id, method))
    if sent.replies and not (sent.refused and method != NO_SUCH_METHOD and sent.replies[0].id is None):
        returned = sent.replies[0].id
        expect(same_id(returned, request_id), f"The id {request_id!r} came back as {returned!r}.", sent)
        return
    alike = [
        each for each in context.once(_try_kinds).values() if type(each.requests[0]["id"]) is type(request_id)
    ]
    if all(map(was_served, alike)):
        text = f"A request whose id is {request_id!r} got {sent.summary}."
        raise Violation(Finding(text, sent), requirement="jsonrpc.any-id")
    raise CheckPrevented(blocked_by="jsonrpc.any-id")

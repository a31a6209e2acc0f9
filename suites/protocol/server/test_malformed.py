"""Input that is not JSON, or not a request.

Each input has a test that it is refused. The codes are judged once for all, as one wrong code is one defect.
"""

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR
from hil.wire.stateless import HEADER_MISMATCH
from suites.protocol.server.support.probing import (
    expect_refused,
    expect_served_or_refused,
    expect_usable_after,
    probe,
    skip_on_a_line,
    was_served,
    with_param,
)
from suites.support.checks import expect_none

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill]

SERVER_ERRORS = range(-32099, -31999)

PLAINLY_NOT_JSON = {
    "words": b"this is not json",
    "cut-short": b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>"',
    "open-string": b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>',
}
NOT_JSON = {
    **PLAINLY_NOT_JSON,
    "single-quotes": b"{'jsonrpc':'2.0','id':<id>,'method':'<idle>'}",
    "trailing-comma": b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>",}',
    "trailing-junk": b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>"}junk',
    "leading-zero": with_param(b"025"),
    "bad-escape": with_param(rb'"\q"'),
    "binary": b"\xff\xfe\x80\x81",
}
NOT_A_REQUEST = {
    "number": b"42",
    "null": b"null",
    "no-version": b'{"id":<id>,"method":"<idle>"}',
    "old-version": b'{"jsonrpc":"1.0","id":<id>,"method":"<idle>"}',
    "no-method": b'{"jsonrpc":"2.0","id":<id>}',
    "method-as-number": b'{"jsonrpc":"2.0","id":<id>,"method":7}',
    "id-as-object": b'{"jsonrpc":"2.0","id":{"n":<id>},"method":"<idle>"}',
    "id-as-boolean": b'{"jsonrpc":"2.0","id":true,"method":"<idle>"}',
    "params-as-string": b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>","params":"text"}',
}
WRONG_CASE = {
    "METHOD as a key": b'{"jsonrpc":"2.0","id":<id>,"METHOD":"<idle>"}',
    "JSONRPC as a key": b'{"JSONRPC":"2.0","id":<id>,"method":"<idle>"}',
    "its method in upper case": b'{"jsonrpc":"2.0","id":<id>,"method":"<IDLE>"}',
}
STRING_ID = b'{"jsonrpc":"2.0","id":"<id>a","method":"<idle>"}'
# The id and the method are what firmware echoes, so these also show the rules whether it does so safely.
ODD = {
    "id-not-utf8": b'{"jsonrpc":"2.0","id":"<id>\xff\xfe","method":"<idle>"}',
    "method-not-utf8": b'{"jsonrpc":"2.0","id":<id>,"method":"mcp-hil/\xff\xfe"}',
    "half-a-character": with_param(b'"\xe6\xbc"'),
    "lone-surrogate": with_param(rb'"\ud800"'),
    "escaped-nul": with_param(rb'"a\u0000b"'),
    "raw-tab": with_param(b'"a\tb"'),
    "huge-number": with_param(b"1e999"),
    "repeated-key": with_param(b'{"a":1,"a":2}'),
    "byte-order-mark": b"\xef\xbb\xbf" + with_param(b"1"),
    "fractional-id": b'{"jsonrpc":"2.0","id":<id>.5,"method":"<idle>"}',
    "empty-method": b'{"jsonrpc":"2.0","id":<id>,"method":""}',
}


@requirement("jsonrpc.parse-error")
@pytest.mark.parametrize("name", NOT_JSON)
def test_text_that_is_not_json_is_refused(mcp: ClientSession, name: str) -> None:
    expect_refused(probe(mcp, NOT_JSON[name]), f"Text that is not JSON ({name})")


@requirement("jsonrpc.parse-error")
def test_empty_message_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    skip_on_a_line(mcp_context, "a blank line is no message")
    expect_refused(probe(mcp, b""), "An empty message")


@requirement("jsonrpc.parse-error")
def test_parse_error_has_its_code(mcp: ClientSession) -> None:
    expect_none(
        Finding(f"Text that is not JSON ({name}) got error {reply.error_code}, not -32700.", reply)
        for name, reply, by_transport in _errors(mcp, PLAINLY_NOT_JSON, "jsonrpc.parse-error")
        if reply.error_code != PARSE_ERROR and not (by_transport and reply.error_code in SERVER_ERRORS)
    )


@requirement("jsonrpc.invalid-request")
@pytest.mark.parametrize("name", NOT_A_REQUEST)
def test_json_that_is_not_a_request_is_refused(mcp: ClientSession, name: str) -> None:
    expect_refused(probe(mcp, NOT_A_REQUEST[name]), f"An invalid request ({name})")


@requirement("jsonrpc.invalid-request")
def test_invalid_request_has_its_code(mcp: ClientSession) -> None:
    expect_none(_wrong_codes(mcp, by_transport=False))


@requirement("jsonrpc.refusal-code")
def test_refusal_of_an_invalid_request_has_its_code(mcp: ClientSession) -> None:
    expect_none(_wrong_codes(mcp, by_transport=True))


@requirement("jsonrpc.case-sensitive")
def test_letter_case_matters(mcp: ClientSession) -> None:
    cases = dict(WRONG_CASE)
    if was_served(probe(mcp, NOT_A_REQUEST["no-version"])):
        del cases["JSONRPC as a key"]  # the member is not looked at, which has a check of its own
    expect_none(
        f"A request with {name} was served." for name, text in cases.items() if was_served(probe(mcp, text))
    )


@requirement("robustness.odd-input")
@pytest.mark.parametrize("name", ODD)
def test_odd_request_is_served_or_refused(mcp: ClientSession, mcp_context: CheckContext, name: str) -> None:
    sent = probe(mcp, ODD[name])
    if not (sent.replies or sent.refused) and name == "id-not-utf8" and not probe(mcp, STRING_ID).replies:
        raise CheckPrevented(blocked_by="jsonrpc.any-id")
    expect_served_or_refused(sent, f"An odd request ({name})")
    expect_usable_after(sent, mcp, mcp_context)


def _errors(mcp: ClientSession, inputs: dict[str, bytes], refused_by: str) -> list[tuple[str, Reply, bool]]:
    """For each error that the inputs get: the input's name, the error, and whether the transport refused."""
    outcomes = {name: probe(mcp, text) for name, text in inputs.items()}
    if not any(sent.refused for sent in outcomes.values()):
        raise CheckPrevented("none of its inputs is refused", blocked_by=refused_by)
    return [
        (name, reply, sent.delivery.refusal is not None)
        for name, sent in outcomes.items()
        for reply in sent.replies
        if reply.is_error
    ]


def _wrong_codes(mcp: ClientSession, *, by_transport: bool) -> list[str]:
    also_apt: dict[str, tuple[int, ...]] = {"params-as-string": (INVALID_PARAMS,)}
    if mcp.stateless:  # these also lack what _meta must hold, or what a header says
        also_apt |= dict.fromkeys(("number", "null", "params-as-string"), (INVALID_PARAMS, HEADER_MISMATCH))
        also_apt |= dict.fromkeys(("no-method", "method-as-number"), (HEADER_MISMATCH,))
    return [
        Finding(f"An invalid request ({name}) got error {reply.error_code}, not -32600.", reply)
        for name, reply, refused in _errors(mcp, NOT_A_REQUEST, "jsonrpc.invalid-request")
        if refused == by_transport and reply.error_code not in (INVALID_REQUEST, *also_apt.get(name, ()))
    ]

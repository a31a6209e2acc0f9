"""The status of each kind of message, and of a GET."""

from collections.abc import Iterator

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.probing import NO_SUCH_METHOD
from suites.support.checks import expect, expect_none
from suites.transports.streamable_http.support.exchanges import (
    RAW_POSTS,
    STREAMABLE,
    Answer,
    brief,
    holds_error,
    http,
    post,
    streamable,
    succeeded,
)
from suites.transports.streamable_http.support.watching import watched

pytestmark = STREAMABLE

NOTIFICATIONS = {
    "A cancellation": jsonrpc.notification("notifications/cancelled", {"requestId": "mcp-hil-unknown"}),
    "A cancellation with wrong params": jsonrpc.notification("notifications/cancelled", {"requestId": {}}),
    "An unknown notification": jsonrpc.notification("notifications/mcp-hil/unknown"),
}
RESPONSES = {
    "A result for no request": {"jsonrpc": "2.0", "id": 987_654_321, "result": {}},
    "An error for no request": {"jsonrpc": "2.0", "id": 987_654_322, "error": {"code": -1, "message": "No"}},
}


def _posted(mcp: ClientSession, kinds: dict[str, Json]) -> dict[str, Answer]:
    if broken := mcp.transport.endpoint.observed.ignores_notifications:  # each would wait for its deadline
        raise CheckPrevented(blocked_by=broken)
    return {what: post(mcp, body=jsonrpc.encode(message)) for what, message in kinds.items()}


def _initialized(context: CheckContext) -> Answer:
    return _as_answer(context.connect().history[-1])


def _as_answer(sent: Sent) -> Answer:
    assert isinstance(sent.delivery, HttpExchange)
    return Answer(sent.delivery, None, sent.traffic)


def _not_plain_202(answers: dict[str, Answer]) -> Iterator[str]:
    for what, answer in answers.items():
        exchange = answer.exchange
        if exchange.refusal is not None or holds_error(exchange):
            continue
        if exchange.status != 202:
            yield Finding(f"{what} got {brief(exchange)} instead of 202.", answer)
        elif exchange.body or exchange.stream_bytes:
            yield Finding(f"{what} got 202 with a body.", answer)
        elif not exchange.finished:
            yield Finding(f"{what} got a 202 that never ends: send Content-Length: 0.", answer)


@requirement("http.notification-accepted")
@RAW_POSTS
def test_notification_gets_202(mcp: ClientSession, mcp_context: CheckContext) -> None:
    answers = _posted(mcp, NOTIFICATIONS)
    mcp_context.release(mcp)
    if not mcp.stateless:
        answers = {"notifications/initialized": _initialized(mcp_context), **answers}
    expect_none(_not_plain_202(answers))


@requirement("http.initialized-accepted")
def test_initialized_is_not_refused(mcp_context: CheckContext) -> None:
    answer = _initialized(mcp_context)
    expect(answer.exchange.refusal is None, f"notifications/initialized got {answer}.", answer)


@requirement("http.response-accepted")
@RAW_POSTS
@pytest.mark.mcp_may_kill
def test_response_gets_202(mcp_context: CheckContext) -> None:
    responses = map(_as_answer, watched(mcp_context).responses)
    awaited = dict(zip(["An answer to the device's request"], responses, strict=False))
    expect_none(_not_plain_202({**awaited, **_posted(mcp_context.connect(), RESPONSES)}))


@requirement("http.refusal-status")
@RAW_POSTS
@pytest.mark.mcp_may_kill
def test_refusal_has_an_error_status(mcp: ClientSession) -> None:
    expect_none(
        Finding(f"{what} was refused with a JSON-RPC error, but under {brief(answer.exchange)}.", answer)
        for what, answer in _posted(mcp, NOTIFICATIONS | ({} if mcp.stateless else RESPONSES)).items()
        if succeeded(answer.exchange) and holds_error(answer.exchange)
    )


@requirement("http.request-reply")
def test_request_does_not_get_the_status_of_a_notification(mcp: ClientSession) -> None:
    exchange = http(mcp).request("POST", mcp.encode(jsonrpc.request(next_id(), mcp.idle_method)))
    assert exchange.status not in (202, 204), f"A request got {brief(exchange)}, so clients read no reply."


@requirement("http.error-status")
@pytest.mark.parametrize("method", [NO_SUCH_METHOD, "resources/read"])
def test_json_rpc_error_has_status_200(mcp: ClientSession, method: str) -> None:
    sent = mcp.probe(jsonrpc.request(next_id(), method, {"uri": "mcp-hil://no-such-resource"}))
    if not sent.replies:
        unknown = method == NO_SUCH_METHOD or not mcp.declares("resources")
        raise CheckPrevented(blocked_by="jsonrpc.method-not-found" if unknown else "resources.not-found")
    assert isinstance(sent.delivery, HttpExchange)
    assert sent.delivery.refusal is None, f"The {sent.summary} for {method} came with {brief(sent.delivery)}."


@requirement("http.get-stream-or-405")
@pytest.mark.mcp_also_on("mcp_server:no_sse")
def test_get_opens_a_stream_or_gets_405(mcp: ClientSession) -> None:
    mcp.transport.endpoint.observed.first_requests.guard("GET")
    with mcp.transport.endpoint.capacity.exceeded():
        if mcp.listen():
            return
    stream = streamable(mcp).stream
    assert stream is not None
    kind = f" with {stream.media_type or 'no Content-Type'}" if succeeded(stream) else ""
    assert stream.status == 405, f"A GET got {brief(stream)}{kind}, which is neither a stream nor 405."

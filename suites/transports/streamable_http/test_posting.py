"""The status of each kind of message, and of a GET."""

from collections.abc import Iterator

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.support.checks import expect_none
from suites.transports.streamable_http.support.exchanges import (
    STREAMABLE,
    brief,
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
    "A result for no request": {"jsonrpc": "2.0", "id": "mcp-hil-1", "result": {}},
    "An error for no request": {"jsonrpc": "2.0", "id": "mcp-hil-2", "error": {"code": -1, "message": "No"}},
}


def _posted(mcp: ClientSession, kinds: dict[str, Json]) -> dict[str, HttpExchange]:
    return {what: post(mcp, body=jsonrpc.encode(message)).exchange for what, message in kinds.items()}


def _initialized(context: CheckContext) -> HttpExchange:
    exchange = context.connect().dispatcher.sent[-1].delivery
    assert isinstance(exchange, HttpExchange)
    return exchange


def _holds_error(exchange: HttpExchange) -> bool:
    payloads = [bytes(exchange.body), *(event.data or b"" for event in exchange.events)]
    return any(dig(jsonrpc.decode(payload).value, "error") is not None for payload in payloads)


def _not_plain_202(exchanges: dict[str, HttpExchange]) -> Iterator[str]:
    for what, exchange in exchanges.items():
        if exchange.refusal is not None or _holds_error(exchange):
            continue
        if exchange.status != 202:
            yield f"{what} got {brief(exchange)} instead of 202."
        elif exchange.body or exchange.stream_bytes:
            yield f"{what} got 202 with a body."
        elif not exchange.finished:
            yield f"{what} got a 202 that never ends: send Content-Length: 0."


@requirement("http.notification-accepted")
def test_notification_gets_202(mcp: ClientSession, mcp_context: CheckContext) -> None:
    exchanges = _posted(mcp, NOTIFICATIONS)
    mcp_context.release(mcp)
    if not mcp.stateless:
        exchanges = {"notifications/initialized": _initialized(mcp_context), **exchanges}
    expect_none(_not_plain_202(exchanges))


@requirement("http.initialized-accepted")
def test_initialized_is_not_refused(mcp_context: CheckContext) -> None:
    exchange = _initialized(mcp_context)
    assert exchange.refusal is None, f"notifications/initialized got {brief(exchange)}."


@requirement("http.response-accepted")
def test_response_gets_202(mcp_context: CheckContext) -> None:
    awaited = dict(zip(["An answer to the device's request"], watched(mcp_context).responses, strict=False))
    expect_none(_not_plain_202({**awaited, **_posted(mcp_context.connect(), RESPONSES)}))


@requirement("http.refusal-status")
def test_refusal_has_an_error_status(mcp: ClientSession) -> None:
    expect_none(
        f"{what} was refused with a JSON-RPC error, but under {brief(exchange)}."
        for what, exchange in _posted(mcp, NOTIFICATIONS | ({} if mcp.stateless else RESPONSES)).items()
        if succeeded(exchange) and _holds_error(exchange)
    )


@requirement("http.request-reply")
def test_request_does_not_get_the_status_of_a_notification(mcp: ClientSession) -> None:
    exchange = http(mcp).request("POST", mcp.encode(jsonrpc.request("mcp-hil", mcp.idle_method)))
    assert exchange.status not in (202, 204), f"A request got {brief(exchange)}, so clients read no reply."


@requirement("http.error-status")
@pytest.mark.parametrize("method", ["mcp-hil/no-such-method", "resources/read"])
def test_json_rpc_error_has_status_200(mcp: ClientSession, method: str) -> None:
    sent = mcp.probe(jsonrpc.request("mcp-hil", method, {"uri": "mcp-hil://no-such-resource"}))
    if not sent.replies:
        raise SkipCheck("the request got no JSON-RPC reply, which another check reports")
    assert isinstance(sent.delivery, HttpExchange)
    assert sent.delivery.refusal is None, f"The {sent.summary} for {method} came with {brief(sent.delivery)}."


@requirement("http.get-stream-or-405")
@pytest.mark.mcp_also_on("mcp_server:no_sse")
def test_get_opens_a_stream_or_gets_405(mcp: ClientSession) -> None:
    with mcp.transport.endpoint.capacity.exceeded():
        if mcp.listen():
            return
    stream = streamable(mcp).stream
    assert stream is not None
    kind = f" with {stream.media_type or 'no Content-Type'}" if succeeded(stream) else ""
    assert stream.status == 405, f"A GET got {brief(stream)}{kind}, which is neither a stream nor 405."

"""What else 2026-07-28 changes in Streamable HTTP."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire.jsonrpc import METHOD_NOT_FOUND
from hil.wire.revisions import LAST_HANDSHAKE
from suites.protocol.server.stateless.support.basics import codes, require_no_handshake
from suites.protocol.server.support.probing import NO_SUCH_METHOD, fresh_request, probe
from suites.support.checks import expect_none, some
from suites.transports.streamable_http.support.exchanges import STREAMABLE, brief, http, post
from suites.transports.streamable_http.support.watching import watched

pytestmark = STREAMABLE


@requirement("http.not-found-404")
def test_unknown_method_gets_404(mcp: ClientSession) -> None:
    sent = probe(mcp, fresh_request(NO_SUCH_METHOD))
    if METHOD_NOT_FOUND not in codes(sent):
        raise CheckPrevented(blocked_by="jsonrpc.method-not-found")
    assert sent.delivery.status == 404, f"Error {METHOD_NOT_FOUND} came with HTTP {sent.delivery.status}."


@requirement("http.post-only")
@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_other_methods_get_405(mcp: ClientSession, mcp_context: CheckContext, method: str) -> None:
    require_no_handshake(mcp_context)
    exchange = http(mcp).request(method, headers={VERSION_HEADER: LAST_HANDSHAKE, SESSION_HEADER: "mcp-hil"})
    assert exchange.status == 405, f"A {method} got {brief(exchange)}."


@requirement("http.no-sessions")
def test_headers_of_sessions_are_ignored(mcp: ClientSession, mcp_context: CheckContext) -> None:
    require_no_handshake(mcp_context)
    answers = {name: post(mcp, {name: "mcp-hil"}) for name in (SESSION_HEADER, "Last-Event-ID")}
    expect_none(
        Finding(f"A request with {name} got {answer}.", answer)
        for name, answer in answers.items()
        if not answer.served
    )
    minted = any(SESSION_HEADER.lower() in answer.exchange.headers for answer in answers.values())
    assert not minted, f"A response has an {SESSION_HEADER}."


@requirement("stream.no-buffering")
def test_streams_ask_proxies_not_to_buffer(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp.listen()
    own = [sent.delivery for sent in mcp.history if isinstance(sent.delivery, HttpExchange)]
    streams = [each for each in (*own, *watched(mcp_context).streams) if each.is_stream]
    asked = (
        each.headers.get("x-accel-buffering", "").lower()
        for each in some(streams, "the device opened no event stream")
    )
    assert set(asked) == {"no"}, "An event stream has no X-Accel-Buffering: no."

"""Nothing stands in for the token, and a refused request gets nothing done."""

import contextlib
import re
import time
from urllib.parse import quote

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.transports.streamable_http import SESSION_HEADER
from hil.wire import jsonrpc
from hil.wire.revisions import NEWEST
from suites.support.checks import expect_none
from suites.support.tool_survey import causing
from suites.transports.auth.support.guard import (
    MARKS,
    NO_TOKEN,
    OPENING,
    answer_of,
    good_token,
    guard,
    harmless_requests,
    hidden,
    http_of,
    offer,
    post,
)

pytestmark = MARKS

MAX_RAW_BYTES = 65536


@pytest.fixture
def session(mcp_context: CheckContext) -> ClientSession:
    """One that it took a token to open."""
    if guard(mcp_context).method != OPENING:
        raise SkipCheck("the device opens sessions without a token, which auth.handshake reports")
    return mcp_context.connect()


@pytest.fixture
def with_handshake(mcp_context: CheckContext) -> None:
    mcp_context.require_handshake()


@requirement("auth.handshake")
def test_initialize_needs_the_token(mcp_context: CheckContext) -> None:
    method = guard(mcp_context).method
    assert method == OPENING, f"initialize is served without a token, though {method} is not."


@requirement("auth.every-request")
def test_each_method_needs_the_token(mcp_context: CheckContext, session: ClientSession) -> None:
    _expect_token_needed(mcp_context, session)


def _expect_token_needed(mcp_context: CheckContext, session: ClientSession) -> None:
    found, served = guard(mcp_context), []
    for method, params in harmless_requests(session):
        if found.lets_in(post(session, NO_TOKEN, method, params)):
            served.append(Finding(f"After a request with a token, {method} is accepted without a token."))
    notification = jsonrpc.notification("notifications/cancelled", {"requestId": next_id()})
    exchange = http_of(session).request("POST", jsonrpc.encode(notification), headers=NO_TOKEN)
    if not found.refusal.http_ok and answer_of(session, exchange).served:
        served.append(Finding("After a request with a token, a notification is accepted without a token."))
    expect_none(served)


@requirement("auth.every-request")
@pytest.mark.usefixtures("with_handshake")
def test_session_id_does_not_stand_in_for_the_token(
    mcp_context: CheckContext, session: ClientSession
) -> None:
    if mcp_context.settings.revisions != (NEWEST,) or not mcp_context.discovery():
        raise SkipCheck("each_method_needs_the_token has run in a session already")
    _expect_token_needed(mcp_context, session)


@requirement("auth.every-request")
@pytest.mark.parametrize("method", ["GET", "DELETE"])
@pytest.mark.usefixtures("with_handshake")
def test_each_http_method_needs_the_token(session: ClientSession, method: str) -> None:
    http = http_of(session)
    exchange = http.request(method, headers=NO_TOKEN)
    if method == "GET":
        http.endpoint.slots.last_closed = time.monotonic()  # firmware may open one behind its refusal
    page = method == "GET" and not exchange.is_stream  # such as a note for people with a browser
    assert page or not answer_of(session, exchange).served, f"{method} is served without a token."


@requirement("auth.no-query-token")
@pytest.mark.parametrize("name", ["access_token", "token"])
def test_token_in_the_query_is_ignored(mcp_context: CheckContext, name: str) -> None:
    token = hidden(quote(good_token(mcp_context), safe=""))
    target = http_of(mcp_context.open()).client.target
    answer = offer(mcp_context, NO_TOKEN, f"{target}{'&' if '?' in target else '?'}{name}={token}")
    assert not guard(mcp_context).lets_in(answer), f"A token in the query string, as {name}, is accepted."


@requirement("auth.checked-first")
def test_nothing_follows_a_refusal(session: ClientSession) -> None:
    received = _all_that_comes_back(session)
    if not re.match(rb"HTTP/1\.\d 4", received):
        raise CheckPrevented(blocked_by="auth.every-request")
    assert not re.search(rb'"result"\s*:', received), "A refused request is served too: its result follows."
    responses = re.findall(rb"HTTP/1\.\d \d{3}[^\r\n]*\r\n", received)
    assert len(responses) == 1, "A second response follows the refusal."


@requirement("auth.checked-first")
@pytest.mark.usefixtures("with_handshake")
def test_refused_delete_leaves_the_session(session: ClientSession) -> None:
    session.fence()
    http = http_of(session)
    # A handler that goes on after its refusal may have lost the headers by then, but not the query.
    session_id = quote(http.default_headers("DELETE").get(SESSION_HEADER, ""), safe="")
    named = f"{'&' if '?' in http.client.target else '?'}sessionId={session_id}"
    if answer_of(session, http.request("DELETE", headers=NO_TOKEN)).served:
        raise CheckPrevented(blocked_by="auth.every-request")
    if answer_of(session, http.request("DELETE", headers=NO_TOKEN, target=http.client.target + named)).served:
        raise CheckPrevented("a DELETE with a query was not refused", blocked_by="auth.every-request")
    assert post(session, {}, session.carrier).served, "A DELETE that was refused still ended the session."


@requirement("auth.checked-first")
def test_refused_call_runs_no_tool(mcp_context: CheckContext, session: ClientSession) -> None:
    mcp_context.require_nightly()
    sign = "notifications/resources/list_changed"
    effect = causing(mcp_context, sign)
    if not session.listen():
        raise SkipCheck("the device has no GET stream on which a tool's effect would show")
    if session.wait(lambda: session.received(sign), session.quiet_period):
        raise SkipCheck(f"the device sends {sign} by itself, which hides a tool's effect")
    if post(session, NO_TOKEN, "tools/call", {"name": effect.name, "arguments": effect.arguments}).http_ok:
        raise CheckPrevented(blocked_by="auth.every-request")
    session.fence()
    ran = session.wait(lambda: session.received(sign), session.quiet_period)
    assert not ran, f"A call of {effect.name} was refused, but the tool ran."


def _all_that_comes_back(mcp: ClientSession) -> bytes:
    """For a request without a token. An HTTP client would stop reading at the end of the first response."""
    http = http_of(mcp)
    body = mcp.encode(jsonrpc.request(next_id(), "tools/list" if mcp.declares("tools") else mcp.idle_method))
    head = http.head("POST", {**NO_TOKEN, "Content-Length": str(len(body)), "Connection": "close"}, body=body)
    exchange = http.start_raw(head + body, carrying=body)
    received, deadline = b"", time.monotonic() + http.endpoint.timeout
    with contextlib.suppress(OSError):
        while exchange.socket and len(received) < MAX_RAW_BYTES and (left := deadline - time.monotonic()) > 0:
            exchange.socket.settimeout(min(left, mcp.quiet_period) if received else left)
            if not (data := exchange.socket.recv(MAX_RAW_BYTES)):
                break
            received += data
    exchange.close()
    mcp.transcript.note("received", received)
    mcp.transcript.needs_health_check |= not received
    return received

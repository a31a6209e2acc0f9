"""HTTP with SSE, from 2024-11-05."""

import re
from collections.abc import Iterator
from urllib.parse import urljoin, urlsplit

import pytest

from hil.client.connection import next_id
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.duplex import reply_ids
from hil.transports.http.client import Headers
from hil.transports.sse import Sse
from hil.wire import jsonrpc
from suites.support.checks import expect, expect_none
from suites.transports.support.transports import FOREIGN_ORIGIN, harmless_request, only_on, transport_of

pytestmark = only_on("sse")

_SESSION_ID = re.compile(r"(?<=[=/])[\w-]{6,}(?=/?$)")


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _accepted(status: int | None) -> bool:
    return 200 <= (status or 0) < 300


def _stream_data(mcp: ClientSession) -> list[bytes]:
    stream = transport_of(mcp, Sse).stream
    return [event.data for event in (stream.events if stream else []) if event.data]


@requirement("sse.endpoint-event")
def test_stream_names_the_endpoint(mcp_context: CheckContext) -> None:
    assert mcp_context.open().listen(), "A new stream got no endpoint event."


@requirement("sse.endpoint-same-origin")
def test_endpoint_has_the_origin_of_the_stream(mcp: ClientSession) -> None:
    sse = transport_of(mcp, Sse)
    announced = urljoin(sse.endpoint.url, sse.announced)
    assert _origin(announced) == _origin(sse.endpoint.url), "The endpoint event names another origin."


@requirement("sse.message-events")
def test_messages_come_in_message_events(mcp: ClientSession) -> None:
    mcp.fence()
    stream = transport_of(mcp, Sse).stream
    assert stream is not None
    names = {event.type for event in stream.events if b'"jsonrpc"' in (event.data or b"")}
    expect_none(f"A message came in an event named {name!r}." for name in sorted(names - {"message"}))


@requirement("http.split-body")
def test_split_post_is_served(mcp: ClientSession) -> None:
    mcp.fence()
    body = mcp.encode(jsonrpc.request(next_id(), mcp.carrier))
    post = transport_of(mcp, Sse).post_start(body, 20)
    mcp.wait(lambda: False, 0.05)
    post.write(body[20:])
    replies = mcp.settle(mcp.sent_as(post)).replies
    served = replies and not replies[0].is_error
    assert served, "A request with a pause in its body was not served."


@requirement("sse.post-accepted")
def test_post_gets_a_success_status(mcp: ClientSession) -> None:
    sse = transport_of(mcp, Sse)
    cancellation = jsonrpc.notification("notifications/cancelled", {"requestId": "mcp-hil-none"})
    payloads = {"request": harmless_request(mcp), "notification": jsonrpc.encode(cancellation)}
    posts = {kind: sse.finish(sse.post(payload)) for kind, payload in payloads.items()}
    expect_none(f"A {kind} got {p.describe()}." for kind, p in posts.items() if not _accepted(p.status))


@requirement("sse.isolated")
def test_reply_goes_only_to_its_client(mcp: ClientSession, mcp_context: CheckContext) -> None:
    other = mcp_context.connect()
    reply = mcp.request(mcp.idle_method, id=(private := next_id()))
    other.fence()
    leaked = any(private in reply_ids(jsonrpc.decode(data).value) for data in _stream_data(other))
    expect(not leaked, "The reply to one client came on the stream of another too.", reply)


@requirement("sse.unknown-session")
def test_post_for_an_unknown_session_is_refused(mcp: ClientSession) -> None:
    sse = transport_of(mcp, Sse)
    if (session := _SESSION_ID.search(sse.post_target)) is None or not re.search(r"\d", session[0]):
        raise SkipCheck("the endpoint's URI does not end with a session id")
    # Of the same shape, and far from any id that a counter could have reached.
    unknown = re.sub(r"[0-9a-f]", lambda digit: "d" if digit[0] == "e" else "e", session[0])
    post = sse.finish(sse.post(harmless_request(mcp), target=_SESSION_ID.sub(unknown, sse.post_target)))
    assert not _accepted(post.status), f"A POST for an unknown session got HTTP {post.status}."


def _let_in(mcp: ClientSession, context: CheckContext, headers: Headers) -> Iterator[str]:
    sse = transport_of(mcp, Sse)
    if _accepted(sse.finish(sse.post(harmless_request(mcp), headers=headers)).status):
        yield "POST"
    if _accepted(transport_of(context.open(), Sse).open(headers).status):
        yield "GET"


@requirement("sse.origin-checked")
def test_foreign_origin_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    methods = _let_in(mcp, mcp_context, FOREIGN_ORIGIN)
    expect_none(f"A {method} from a foreign Origin was served." for method in methods)


@requirement("sse.authenticated")
@pytest.mark.mcp_firmware("mcp_server:bearer")
def test_client_without_credentials_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    endpoint = mcp.transport.endpoint
    if urlsplit(endpoint.url).query:
        raise SkipCheck("the query in the URL may be the credentials")
    methods = _let_in(mcp, mcp_context, dict.fromkeys(endpoint.headers))
    expect_none(f"A {method} without credentials was served." for method in methods)

"""HTTP requests of any shape, and what became of them."""

import contextlib
import time
from dataclasses import dataclass

import pytest

from hil.client.connection import next_id
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck, Violation
from hil.transports.http.client import Headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import StreamableHttp
from hil.wire import jsonrpc

STREAMABLE = [pytest.mark.conformance, pytest.mark.mcp_transports("streamable-http")]
# For checks of HTTP itself. A device's HTTP transports share a server, so its main one stands for all.
ANY_HTTP = [pytest.mark.conformance]

SEGMENT_GAP_S = 0.05  # long enough for a device to read what it has so far
_RETRY_S = 0.2


@dataclass
class Answer:
    """What came back for one POST."""

    exchange: HttpExchange
    reply: Reply | None
    served: bool  # just as an ordinary request is

    def __str__(self) -> str:
        if self.reply is not None:
            return f"HTTP {self.exchange.status} with {self.reply.summary}"
        return brief(self.exchange)

    @property
    def swallowed(self) -> bool:
        """Neither a reply nor a refusal, of which hanging up is one: its client would wait for ever."""
        return self.reply is None and self.exchange.refusal is None and self.exchange.failure is None


def http(mcp: ClientSession) -> HttpTransport:
    if not (isinstance(mcp.transport, HttpTransport) and mcp.transport.finishes_deliveries):
        raise SkipCheck("it needs replies in HTTP responses: add --mcp-transport streamable-http or http")
    return mcp.transport


def streamable(mcp: ClientSession) -> StreamableHttp:
    assert isinstance(mcp.transport, StreamableHttp)
    return mcp.transport


def brief(exchange: HttpExchange) -> str:
    """For a finding: no body and no system error, which change from run to run."""
    return "no HTTP response" if exchange.status is None else f"HTTP {exchange.status}"


def succeeded(exchange: HttpExchange) -> bool:
    return exchange.status is not None and exchange.refusal is None


def idle_request(mcp: ClientSession, params: object = None) -> bytes:
    return mcp.encode(jsonrpc.request(next_id(), mcp.idle_method, params))


def head_for(mcp: ClientSession, body: bytes, headers: Headers | None = None) -> bytes:
    return http(mcp).head("POST", {"Content-Length": str(len(body)), **(headers or {})}, body=body)


def pause(mcp: ClientSession, seconds: float = SEGMENT_GAP_S) -> None:
    mcp.wait(lambda: False, seconds)


def send_raw(mcp: ClientSession, first: bytes, *later: bytes) -> HttpExchange:
    """Sends each piece as a TCP segment, on a new connection.

    The rules are not told of a request, so a device that misreads it is not also blamed for a wrong id.
    """
    transport = http(mcp)
    transport.client.drop_idle()
    exchange = transport.start_raw(first, carrying=b"body: " + first.partition(b"\r\n\r\n")[2])
    for piece in later:
        pause(mcp)
        mcp.transcript.note("sent", f"{len(piece)} more bytes, after a pause")
        exchange.write(piece)
    return exchange


def post(mcp: ClientSession, headers: Headers | None = None, body: bytes | None = None) -> Answer:
    """A request with no effect, or `body`, with these headers changed. None removes one."""
    body = idle_request(mcp) if body is None else body
    exchange = send_raw(mcp, head_for(mcp, body, headers) + body)
    for name, value in (headers or {}).items():
        mcp.transcript.note("sent", f"with no {name}" if value is None else f"with {name}: {value}")
    return answer_to(mcp, exchange)


def answer_to(mcp: ClientSession, exchange: HttpExchange, timeout: float | None = None) -> Answer:
    sent = mcp.dispatcher.sent_as(exchange)
    assert sent is not None
    reply = None
    with contextlib.suppress(NoReply):
        reply = mcp.reply_to(sent, timeout, grace=False)
    http(mcp).client.drop_idle()  # bytes that the device left unread would spoil the next request
    if reply is None or not succeeded(exchange):
        return Answer(exchange, reply, served=False)
    if reply.is_error:
        with contextlib.suppress(NoReply):  # the test may have ended this session
            return Answer(exchange, reply, served=reply.summary == mcp.request(mcp.idle_method).summary)
        return Answer(exchange, reply, served=False)
    return Answer(exchange, reply, served=True)


def expect_recovery(mcp: ClientSession, after: str) -> None:
    """A new connection is answered within the deadline. Sockets may take a moment to come free."""
    timeout, body = mcp.transport.endpoint.timeout, idle_request(mcp)
    deadline = time.monotonic() + timeout
    # The first try is short: after a dropped SYN, a new connection is quicker than TCP's own retry.
    answer = answer_to(mcp, send_raw(mcp, head_for(mcp, body) + body), timeout / 2)
    while answer.reply is None and not _session_expired(mcp, answer):
        if time.monotonic() > deadline:
            raise Violation(f"After {after}, a request on a new connection got {answer}.")
        pause(mcp, _RETRY_S)
        answer = post(mcp)


def _session_expired(mcp: ClientSession, answer: Answer) -> bool:
    return answer.exchange.status == 404 and "MCP-Session-Id" in http(mcp).default_headers("POST")


def get_stream(mcp: ClientSession) -> HttpExchange:
    """The session's GET stream. Skips the test if there is none."""
    if not mcp.listen():
        raise SkipCheck("the device opens no GET stream")
    stream = streamable(mcp).stream
    assert stream is not None
    return stream


def leave(mcp: ClientSession, stream: HttpExchange, *, reset: bool = False) -> None:
    """Ends a stream with a FIN or a RST. The device may hold its slot for a while."""
    mcp.transport.poll(0)  # unread bytes would turn a FIN into a RST
    stream.close(reset=reset)
    mcp.transport.endpoint.last_stream_closed = time.monotonic()


def runs_short_ttl(context: CheckContext) -> bool:
    """Whether it is the reference variant whose sessions last 3 s and whose heartbeat is 1 s."""
    return context.device.firmware is not None and context.device.firmware.variant == "short_ttl"

"""HTTP requests of any shape, and what became of them."""

import contextlib
import time
from dataclasses import dataclass

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.client.transcript import Entry
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck, Violation
from hil.transports.http.client import Headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import StreamableHttp
from hil.wire import jsonrpc
from suites.support.durations import SEGMENT_GAP_S

STREAMABLE = [pytest.mark.conformance, pytest.mark.mcp_transports("streamable-http")]
# The control for `post` and `send_raw`, which use a new connection.
RAW_POSTS = pytest.mark.usefixtures("plain_post_is_served")
# For checks of HTTP itself. A device's HTTP transports share a server, so its main one stands for all.
ANY_HTTP = [pytest.mark.conformance, RAW_POSTS]

USUAL_HEARTBEAT_S = 15
_RETRY_S = 0.2
# A server with one task, such as Arduino's, sits out read timeouts of 5 s for a client that has left.
_RECOVERY_TIMEOUTS = 3


@dataclass
class Answer:
    """What came back for one POST."""

    exchange: HttpExchange
    reply: Reply | None
    traffic: list[Entry]

    @property
    def served(self) -> bool:
        return succeeded(self.exchange) and self.reply is not None and not self.reply.is_error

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
        raise SkipCheck(f"on {mcp.transport.name}, replies do not come in HTTP responses")
    return mcp.transport


def streamable(mcp: ClientSession) -> StreamableHttp:
    assert isinstance(mcp.transport, StreamableHttp)
    return mcp.transport


def brief(exchange: HttpExchange) -> str:
    """For a finding: no body and no system error, which change from run to run."""
    return "no HTTP response" if exchange.status is None else f"HTTP {exchange.status}"


def succeeded(exchange: HttpExchange) -> bool:
    return exchange.status is not None and exchange.refusal is None


def holds_error(exchange: HttpExchange) -> bool:
    payloads = [bytes(exchange.body), *(event.data or b"" for event in exchange.events)]
    return any(jsonrpc.dig(jsonrpc.decode(payload).value, "error") is not None for payload in payloads)


def idle_request(mcp: ClientSession, params: object = None) -> bytes:
    return mcp.encode(jsonrpc.request(next_id(), mcp.carrier, params))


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
        mcp.note(f"{len(piece)} more bytes, after a pause", mcp.sent_as(exchange))
        exchange.write(piece)
    return exchange


def post(mcp: ClientSession, headers: Headers | None = None, body: bytes | None = None) -> Answer:
    """A request with no effect, or `body`, with these headers changed. None removes one."""
    body = idle_request(mcp) if body is None else body
    exchange = send_raw(mcp, head_for(mcp, body, headers) + body)
    for name, value in (headers or {}).items():
        mcp.note(f"with no {name}" if value is None else f"with {name}: {value}", mcp.sent_as(exchange))
    return answer_to(mcp, exchange)


def answer_to(mcp: ClientSession, exchange: HttpExchange, timeout: float | None = None) -> Answer:
    sent = mcp.sent_as(exchange)
    reply = None
    http(mcp).client.prepare_connection()
    with contextlib.suppress(NoReply):
        reply = mcp.reply_to(sent, timeout, grace=False)
    http(mcp).client.drop_idle()  # bytes that the device left unread would spoil the next request
    return Answer(exchange, reply, sent.traffic)


def expect_recovery(mcp: ClientSession, after: str) -> None:
    """A new connection is answered. Sockets may take a while to come free."""
    timeout, body = mcp.transport.endpoint.timeout, idle_request(mcp)
    deadline = time.monotonic() + _RECOVERY_TIMEOUTS * timeout
    # The first try is short: after a dropped SYN, a new connection is quicker than TCP's own retry.
    answer = answer_to(mcp, send_raw(mcp, head_for(mcp, body) + body), timeout / 2)
    while answer.reply is None and not _session_expired(mcp, answer):
        if time.monotonic() > deadline:
            raise Violation(Finding(f"After {after}, a request on a new connection got {answer}.", answer))
        answer.exchange.close()  # it may hold the device's only socket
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

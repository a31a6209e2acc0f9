"""Streamable HTTP: each message is a POST, answered with JSON or an event stream; GET listens."""

import contextlib

from hil.errors import SkipCheck
from hil.transports.base import Delivery, Endpoint, Observer
from hil.transports.first_requests import DELETE, GET, GET_PAYLOAD
from hil.transports.http import mcp_c_sdk
from hil.transports.http.client import Headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.wire import jsonrpc, mcp_headers, stateless
from hil.wire.jsonrpc import dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, is_stateless
from hil.wire.sse import Event

SESSION_HEADER = "MCP-Session-Id"
VERSION_HEADER = "MCP-Protocol-Version"
DELETE_WAIT_S = 3.0

_REPLY_TYPES = ("application/json", "text/event-stream")
_DEFAULT_RETRY_MS = 100
_DELETED = (200, 202, 204)
_NO_DELETE = (405, 501)


class StreamableHttp(HttpTransport):
    """The transport `streamable-http`."""

    name = "streamable-http"
    finishes_deliveries = True

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.session_id: str | None = None
        self.revision: str | None = None
        self.stream: HttpExchange | None = None  # the one that `listen` opened
        self._sessions_seen: dict[str, str | None] = {}  # each with the revision that was agreed in it
        self._sent_delete = False  # a device may still serve the session after it
        self._deletions: list[tuple[str, HttpExchange]] = []  # each with its session
        self._session_streams: list[tuple[str, HttpExchange]] = []
        self._replaying = False
        self._replays: list[HttpExchange] = []
        self._before_resuming: tuple[HttpExchange | None, list[Event]] = None, []

    def default_headers(self, method: str) -> dict[str, str]:
        headers = super().default_headers(method)
        if self.session_id is not None:
            headers[SESSION_HEADER] = self.session_id
        if self.revision is not None:
            headers[VERSION_HEADER] = self.revision
        return headers

    def body_headers(self, body: bytes) -> dict[str, str]:
        if not is_stateless(self.revision):
            return {}
        message = jsonrpc.decode(body).value
        headers = mcp_headers.mirrored_headers(message, self.endpoint.marks)
        if isinstance(version := stateless.meta_of(message, stateless.VERSION), str):
            headers[VERSION_HEADER] = mcp_headers.header_value(version)
        return headers

    def start(
        self, method: str, body: bytes = b"", *, headers: Headers | None = None, target: str | None = None
    ) -> HttpExchange:
        self.endpoint.observed.first_requests.guard(method)
        exchange = super().start(method, body, headers=headers, target=target)
        if method == GET and not (headers or target):
            self.endpoint.observed.first_requests.add(GET, GET_PAYLOAD, exchange)
        return exchange

    def new_exchange(
        self, method: str, data: bytes, payload: bytes | None, *, raw: bool = False
    ) -> HttpExchange:
        exchange = super().new_exchange(method, data, payload, raw=raw)
        if method == DELETE and self.session_id and f": {self.session_id}\r\n".encode("latin-1") in data:
            self._deletions.append((self.session_id, exchange))
        return exchange

    def send(self, payload: bytes) -> HttpExchange:
        return self.start("POST", payload)

    def established(self, delivery: Delivery, revision: str) -> None:
        assert isinstance(delivery, HttpExchange)
        self.session_id = delivery.headers.get(SESSION_HEADER.lower())
        self.revision = revision

    def speak_stateless(self, revision: str) -> None:
        self.revision = revision

    def abandon(self, delivery: Delivery) -> bool:
        assert isinstance(delivery, HttpExchange)
        self.observer.note("sent", "(closed the connection of a request, which cancels it)")
        delivery.close()
        return True

    def listen(self) -> bool:
        if self.endpoint.capacity.sockets == 1:  # a stream would shut every request out
            return False
        if is_stateless(self.revision):  # a subscription is a POST like any other
            return True
        if GET in self.endpoint.observed.first_requests.fatal or self.endpoint.capacity.stream_blocks:
            return False
        if self.stream is None or (self.stream.is_stream and self.stream.finished):
            self.stream = self.open_stream()
        return self.stream.status == 200 and self.stream.is_stream

    def resume(self, delivery: Delivery) -> HttpExchange | None:
        """A server may close a stream whose events have ids, and leave it to the client to come back."""
        assert isinstance(delivery, HttpExchange)
        last_id = next((event.id for event in reversed(delivery.events) if event.id), None)
        if delivery.method == "GET" and delivery.is_stream:
            last_id = last_id or delivery.resumes
        if last_id is None or is_stateless(self.revision):
            return None
        retry_ms = next((e.retry_ms for e in reversed(delivery.events) if e.retry_ms), _DEFAULT_RETRY_MS)
        self.wait(lambda: False, min(retry_ms / 1000, self.endpoint.timeout))
        for earlier in self.client.open_exchanges:
            if earlier.resumes and earlier.answered:  # a server need not end it
                earlier.close()
        resumed = self.start("GET", headers={"Last-Event-ID": last_id.decode("latin-1")})
        resumed.resumes = last_id
        self._before_resuming = resumed, [event for event in delivery.events if event.id]
        return resumed

    def replay(self, last_id: bytes) -> HttpExchange:
        """Asks again for events that have already come. They are not taken for new messages."""
        self._replaying = True
        try:
            stream = self.open_stream({"Last-Event-ID": last_id.decode("latin-1")})
        finally:
            self._replaying = False
        stream.resumes = last_id
        return stream

    def on_message(self, payload: bytes, exchange: HttpExchange) -> None:
        resumed, earlier = self._before_resuming
        is_repeat = exchange is resumed and any(e.data == payload and e in exchange.events for e in earlier)
        if is_repeat or exchange in self._replays:
            self.observer.note("received", b"(replayed) " + payload)
        else:
            super().on_message(payload, exchange)
        session = exchange.headers.get(SESSION_HEADER.lower())
        if session in self._sessions_seen and b'"protocolVersion"' in payload:
            agreed = dig(jsonrpc.decode(payload).value, "result", "protocolVersion")
            if agreed in HANDSHAKE_REVISIONS:
                self._sessions_seen[session] = agreed
        if is_stateless(self.revision) and b"-3202" in payload:
            code = dig(jsonrpc.decode(payload).value, "error", "code")
            if code in stateless.NEW_ERRORS:
                problem = (
                    f"Error {code} came with HTTP {exchange.status}." if exchange.status != 400 else None
                )
                self.observer.judge("errors.status-400", str(code), problem)

    def is_at_rest(self) -> bool:
        """Whether it has kept to one session, has not ended it or opened a stream, and waits for nothing."""
        self.client.await_stream_end()
        is_waiting = not all(exchange.answered for exchange in self.client.open_exchanges)
        has_streamed = self._streamed or self._session_streams
        return not (is_waiting or has_streamed or self._sent_delete or len(self._sessions_seen) > 1)

    def names_new_session(self, exchange: HttpExchange) -> bool:
        return exchange.headers.get(SESSION_HEADER.lower()) not in (None, *self._sessions_seen)

    def on_head(self, exchange: HttpExchange) -> None:
        self._sent_delete |= exchange.method == "DELETE"
        if self._replaying and exchange.method == "GET":
            self._replays.append(exchange)
        if session := exchange.headers.get(SESSION_HEADER.lower()):
            self._sessions_seen.setdefault(session, None)
            # In the device's own spelling, so that one which minds letter case fails only that check.
            [own, *_] = (name for name in exchange.header_names if name.lower() == SESSION_HEADER.lower())
            self.client.spellings[SESSION_HEADER] = own
            if exchange.is_stream and (exchange.method == "GET" or self.endpoint.slots.need_nudging):
                self._session_streams.append((session, exchange))
        if exchange.expects_reply and exchange.status == 200:
            shown = exchange.media_type or "no Content-Type"
            problem = None if exchange.media_type in _REPLY_TYPES else f"A reply came with {shown}."
            self.observer.judge("http.reply-content-type", shown, problem)

    def forget_sessions(self) -> None:
        """The device has lost them, and may not bear a DELETE of what it does not know."""
        self._sessions_seen.clear()

    def close(self) -> None:
        # Some firmware opens a session for any POST without one, and has room for only a few.
        self.poll(0)
        with contextlib.suppress(SkipCheck):
            mcp_c_sdk.end_streams(self, self._session_streams, SESSION_HEADER)
        self._session_streams.clear()
        for exchange in self.client.open_exchanges:
            if exchange is not self.stream:
                exchange.close()
        if self.stream is not None and self.endpoint.capacity.sockets:
            self.stream.close()
        if self._sessions_seen and self.endpoint.capacity.postponed is not None:
            self.endpoint.capacity.postponed.append(self.close)
        else:
            with contextlib.suppress(SkipCheck):
                self._delete_sessions()
            self._sessions_seen.clear()
        super().close()

    def _delete_sessions(self) -> None:
        capacity, observed = self.endpoint.capacity, self.endpoint.observed
        capacity.keeps_sessions |= observed.avoid_delete
        ended = {session for session, deletion in self._deletions if deletion.status in _DELETED}
        sessions = (
            [] if observed.avoid_delete else [each for each in self._sessions_seen if each not in ended]
        )
        for deletion in self.client.overlap(map(self._start_delete, sessions)):
            if deletion.reused and observed.doubts_new_connections and len(sessions) == 1:
                self.client.prepare_connection()  # for the look at the device that follows
            if self.finish(deletion, min(self.endpoint.timeout, DELETE_WAIT_S)).failure:
                break
            if not deletion.reused:
                observed.connections_when_shown = observed.connections
            observed.deleted_sessions += deletion.refusal is None
            capacity.keeps_sessions |= deletion.status in _NO_DELETE
            self.client.leave_connection()

    def _start_delete(self, session: str) -> HttpExchange:
        self.client.inherit_connection()
        # A device may insist on it, also for a session that a check opened by hand.
        revision = self._sessions_seen[session] or self.revision
        return self.start("DELETE", headers={SESSION_HEADER: session, VERSION_HEADER: revision})

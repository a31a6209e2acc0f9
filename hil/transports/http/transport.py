"""What the transports that run over HTTP share: requests of any shape, and messages from responses."""

import time
from dataclasses import dataclass

from hil.text import MASK
from hil.transports.base import Endpoint, Observer, Transport
from hil.transports.http.client import Headers, HttpClient, merge_headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.strict import judge_head
from hil.wire import jsonrpc
from hil.wire.sse import Event

WELL_FORMED = "http.well-formed"
POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

_BUSY_STATUSES = (None, 429, 500, 503)
_SHOWN_RESPONSE_HEADERS = ("content-type", "mcp-session-id", "www-authenticate", "location", "allow")


@dataclass
class _Progress:
    """How much of an exchange the observer has been told."""

    raw: bool  # the request may not have been HTTP itself
    opens_session: bool
    head: bool = False
    events: int = 0


class HttpTransport(Transport):
    """The base of the transports over HTTP."""

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.client = HttpClient(endpoint)
        self._streamed = False

    def default_headers(self, method: str) -> dict[str, str]:
        if method == "POST":
            return {**POST_HEADERS, **self.endpoint.post_headers}
        return {"Accept": "text/event-stream"} if method == "GET" else {}

    def default_target(self, method: str) -> str:
        return self.client.target

    def is_routine(self, exchange: HttpExchange) -> bool:
        """Whether the response is so ordinary that the transcript is clearer without it."""
        return exchange.status == 200 and exchange.method == "POST"

    def body_headers(self, body: bytes) -> dict[str, str]:
        """The headers that depend on what is posted."""
        return {}

    def head(
        self, method: str, headers: Headers | None = None, target: str | None = None, *, body: bytes = b""
    ) -> bytes:
        """The request line and headers. `headers` overrides the usual ones, and None removes one."""
        usual = self.default_headers(method) | (self.body_headers(body) if method == "POST" else {})
        fields = merge_headers(usual, self.endpoint.headers, headers or {})
        return self.client.head(method, fields, target or self.default_target(method))

    def start(
        self, method: str, body: bytes = b"", *, headers: Headers | None = None, target: str | None = None
    ) -> HttpExchange:
        """Sends a request and does not wait."""
        if method != "POST" or headers or target:
            self.observer.note("sent", _describe_request(method, headers or {}, target))
        length = {"Content-Length": str(len(body))} if body or method == "POST" else {}
        data = self.head(method, {**length, **(headers or {})}, target, body=body) + body
        return self._start(method, data, body if method == "POST" else None, fresh=False)

    def start_raw(self, data: bytes, *, carrying: bytes = b"", method: str = "POST") -> HttpExchange:
        """Sends any bytes on a new connection; `HttpExchange.write` sends more.

        `carrying` is the JSON-RPC payload that they amount to, so that its reply is expected.
        """
        self.observer.note("sent", f"{len(data)} raw bytes on a new connection")
        return self._start(method, data, carrying or data.partition(b"\r\n\r\n")[2], fresh=True)

    def request(
        self, method: str, body: bytes = b"", *, headers: Headers | None = None, target: str | None = None
    ) -> HttpExchange:
        """Sends a request and waits as `finish` does."""
        return self.finish(self.start(method, body, headers=headers, target=target))

    def finish(self, exchange: HttpExchange, timeout: float | None = None) -> HttpExchange:
        """Waits for the whole response. Of an event stream, waits for the reply, or the head if GET."""

        def done() -> bool:
            return exchange.finished or (
                exchange.is_stream and (exchange.answered or exchange.method == "GET")
            )

        if not self.wait(done, timeout):
            exchange.fail("nothing more came before the deadline")
        return exchange

    def open_stream(self, headers: Headers | None = None) -> HttpExchange:
        """A GET, tried again for as long as streams that we closed may still hold the device's slots."""
        patience = self.endpoint.last_stream_closed + self.endpoint.stream_release_s
        while True:
            stream = self.start("GET", headers=headers)
            self.client.prepare_connection()
            self.finish(stream)
            if stream.status not in _BUSY_STATUSES or time.monotonic() > patience:
                return stream
            self.wait(lambda: False, 0.5)

    def poll(self, timeout: float) -> None:
        self.client.poll(timeout)

    def close(self) -> None:
        self.client.close()
        if self._streamed:
            self.endpoint.last_stream_closed = time.monotonic()

    def names_new_session(self, exchange: HttpExchange) -> bool:
        return False

    def on_head(self, exchange: HttpExchange) -> None:
        """A response has begun."""

    def on_message(self, payload: bytes, exchange: HttpExchange) -> None:
        self.observer.received(payload, exchange)

    def on_event(self, event: Event, exchange: HttpExchange) -> None:
        """An event that is no message event, or an empty one."""
        self.observer.note("received", f"SSE {event}")

    def holds_message(self, exchange: HttpExchange) -> bool:
        """Any other body, such as an error page or OAuth metadata, is none of JSON-RPC's business."""
        if exchange.method != "POST":
            return False
        if exchange.status == 200 and exchange.expects_reply:
            return True
        members = jsonrpc.decode(bytes(exchange.body)).members
        return any(isinstance(each, dict) and _resembles_json_rpc(each) for each in members)

    def new_exchange(
        self, method: str, data: bytes, payload: bytes | None, *, raw: bool = False
    ) -> HttpExchange:
        """For a request that is about to be sent. The observer may forbid its payload."""
        progress = _Progress(raw=raw, opens_session=b'"initialize"' in data)
        self.endpoint.observed.sessions += progress.opens_session  # even if we never read the response
        self.endpoint.observed.unread_openings += progress.opens_session
        exchange = HttpExchange(method, lambda exchange: self._report(exchange, progress))
        if payload is not None:
            self.observer.sending(payload, exchange)
        self.endpoint.observed.first_requests.follow(
            exchange, payload if progress.opens_session and not raw else None
        )
        return exchange

    def _start(self, method: str, data: bytes, payload: bytes | None, *, fresh: bool) -> HttpExchange:
        if not fresh:
            self.client.await_stream_end()
        exchange = self.new_exchange(method, data, payload, raw=fresh)
        # A device that leaves answered streams open must not run out of sockets because of us.
        for lingering in [e for e in self.client.open_exchanges if e.answered and e.method == "POST"][:-1]:
            lingering.close()
        self.client.start(exchange, data, fresh=fresh)
        return exchange

    def _report(self, exchange: HttpExchange, progress: _Progress) -> None:
        if exchange.status is not None and not progress.head:
            progress.head = True
            self.endpoint.observed.unread_openings -= progress.opens_session
            self._streamed |= exchange.method == "GET" and exchange.is_stream
            if self.names_new_session(exchange) and not progress.opens_session:
                self.endpoint.observed.sessions += 1
            if not self.is_routine(exchange):
                self.observer.note("received", _describe_response(exchange))
            self.observer.judge(WELL_FORMED, "a response", None)
            for judgement in judge_head(exchange):
                self.observer.judge(*judgement)
            self.on_head(exchange)
        fresh, progress.events = exchange.events[progress.events :], len(exchange.events)
        for event in fresh:
            if event.type == "message" and event.data and event.data.strip():
                self.on_message(event.data, exchange)
            else:
                self.on_event(event, exchange)
        if exchange.failure:
            if exchange.failure.startswith("cannot connect"):
                self.endpoint.observed.unread_openings -= progress.opens_session
            self.observer.note("received", f"({exchange.failure})")
            self.observer.request_health_check()
            if exchange.failure.startswith("invalid HTTP") and not (progress.head or progress.raw):
                self.observer.judge(WELL_FORMED, "a response", f"A response is {exchange.failure}.")
        elif exchange.finished and exchange.body:
            if self.holds_message(exchange):
                self.on_message(bytes(exchange.body), exchange)
            elif exchange.status == 200 or not self.is_routine(exchange):
                self.observer.note("received", bytes(exchange.body))


def _resembles_json_rpc(value: jsonrpc.Json) -> bool:
    return "jsonrpc" in value or "result" in value or ("id" in value and isinstance(value.get("error"), dict))


def _describe_request(method: str, headers: Headers, target: str | None) -> str:
    def shown(name: str, value: str | None) -> str:
        if value is None:
            return f"no {name}"
        return f"{name}: {MASK if name.lower() == 'authorization' else value}"

    line = f"HTTP {method} {target}" if target else f"HTTP {method}"
    return ", ".join([line, *(shown(name, value) for name, value in headers.items())])


def _describe_response(exchange: HttpExchange) -> str:
    fields = [
        f"{name}: {exchange.headers[name]}" for name in _SHOWN_RESPONSE_HEADERS if name in exchange.headers
    ]
    return ", ".join([f"HTTP {exchange.status}", *fields])

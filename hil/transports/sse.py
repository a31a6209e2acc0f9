"""HTTP with SSE, from 2024-11-05: a GET stream says where to POST, and carries all that the device sends."""

import contextlib
from urllib.parse import quote, urljoin, urlsplit

from hil.errors import Blocked
from hil.transports.base import Delivery, Endpoint, Observer
from hil.transports.duplex import Pairing, off_record_id
from hil.transports.http.client import Headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import SESSION_HEADER
from hil.wire import jsonrpc
from hil.wire.sse import Event

_GOODBYE_S = 3.0
_WRITE_DELAY_S = 0.06
_BACKLOG_READS = 200
_NUDGES = 2  # the first write to a closed socket may still succeed


class Sse(HttpTransport):
    """The transport `sse`."""

    name = "sse"

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.stream: HttpExchange | None = None
        self.announced: str | None = None  # the data of the endpoint event
        self.post_target = ""
        self._pairing = Pairing()
        self._last_post: HttpExchange | None = None
        self._skipping = False

    def default_target(self, method: str) -> str:
        return self.client.target if method == "GET" or self.announced is None else self.post_target

    def is_routine(self, exchange: HttpExchange) -> bool:
        return exchange.status == 202

    def open(self, headers: Headers | None = None, *, patient: bool = True) -> HttpExchange:
        """Opens the stream and waits for its endpoint event. `patient` waits for a free slot."""
        stream = self.stream = self.open_stream(headers) if patient else self.request("GET", headers=headers)
        if stream.status == 200 and stream.is_stream:
            self.wait(lambda: self.announced is not None or stream.finished)
        return stream

    def listen(self) -> bool:
        stream = self.stream or self.open()
        return self.announced is not None and not stream.finished

    def send(self, payload: bytes) -> Delivery:
        stream = self.stream or self.open()
        if self.announced is None and stream.status == 200 and stream.is_stream:
            raise Blocked("A new stream got no endpoint event.", requirement="sse.endpoint-event")
        if self.announced is None:
            unsent = Delivery()
            self.observer.sending(payload, unsent)
            unsent.finished, unsent.status = True, stream.status
            unsent.failure = f"the GET for its stream got {stream.describe()}"
            return unsent
        return self.post(payload)

    def post(
        self, payload: bytes, *, headers: Headers | None = None, target: str | None = None
    ) -> HttpExchange:
        """Waits for the status of the POST before it, or messages could overtake each other."""
        if self._last_post is not None:
            self.finish(self._last_post)
        self._last_post = self.start("POST", payload, headers=headers, target=target)
        self._pairing.sent(payload, self._last_post)
        return self._last_post

    def post_start(self, payload: bytes, length: int) -> HttpExchange:
        """Sends only the first `length` bytes of the body. `HttpExchange.write` sends the rest."""
        head = self.head("POST", {"Content-Length": str(len(payload))}, body=payload)
        self._last_post = self.start_raw(head + payload[:length], carrying=payload)
        self._pairing.sent(payload, self._last_post)
        return self._last_post

    def exhausted(self, delivery: Delivery) -> bool:
        if delivery.finished and not delivery.refusal and self.stream is not None and self.stream.finished:
            delivery.failure = delivery.failure or "the stream ended"
        return delivery.finished and bool(delivery.failure or delivery.refusal)

    def holds_message(self, exchange: HttpExchange) -> bool:
        """Clients ignore the body of a POST that was accepted."""
        return exchange.refusal is not None and super().holds_message(exchange)

    def on_message(self, payload: bytes, exchange: HttpExchange) -> None:
        on_stream = exchange.method == "GET"
        value = jsonrpc.decode(payload).value if on_stream else None
        if self._skipping or self._pairing.is_for_another(value):  # which one check reports
            self.observer.note("received", b"for another client: " + payload)
        else:
            self.observer.received(payload, self._pairing.origin(value) if on_stream else exchange)

    def skip_backlog(self) -> None:
        """Firmware may send every message to all clients, so what came while another worked is not ours."""
        self._skipping, count = True, -1
        for _ in range(_BACKLOG_READS):
            if self.stream is None or len(self.stream.events) == count:
                break
            count = len(self.stream.events)
            self.poll(0)
        self._skipping = False

    def on_event(self, event: Event, exchange: HttpExchange) -> None:
        data = event.data or b""
        if event.type == "endpoint" and data.strip() and self.announced is None:
            with contextlib.suppress(ValueError):  # it is no URI
                self._take_endpoint(data.strip().decode())
        elif b'"jsonrpc"' in data:  # misnamed, which one check reports
            self.on_message(data, exchange)
            return
        super().on_event(event, exchange)

    def close(self) -> None:
        stream, self.stream = self.stream, None
        if stream is not None and self.announced is not None:
            if self._last_post is not None:
                self.finish(self._last_post, _GOODBYE_S)
            stream.close(reset=True)
            self._free_slot(stream.headers.get(SESSION_HEADER.lower()))
        self.announced = None
        super().close()

    def _take_endpoint(self, uri: str) -> None:
        """Only its path and query are used, since the device must not send us to another host."""
        url = urlsplit(urljoin(self.endpoint.url, uri))
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self.announced, self.post_target = uri, quote(target, "%/:?=&@!$'()*+,;~")

    def _free_slot(self, session: str | None) -> None:
        """Firmware notices that a stream is closed only when it writes to it, so it is given a reason to."""
        for _ in range(_NUDGES):
            self._pairing.used([ping_id := off_record_id()])
            ping = jsonrpc.encode(jsonrpc.request(ping_id, self.endpoint.idle_method))
            nudge = self._off_record("POST", {"Content-Length": str(len(ping))}, ping)
            if nudge.failure or nudge.refusal:
                break
        if session and not nudge.failure:
            self.wait(lambda: False, _WRITE_DELAY_S)  # or its last write may land on the next connection
            self._off_record("DELETE", {SESSION_HEADER: session})

    def _off_record(self, method: str, headers: Headers, body: bytes = b"") -> HttpExchange:
        exchange = HttpExchange(method, lambda _: None)
        self.client.start(exchange, self.head(method, headers) + body)
        return self.finish(exchange, min(self.endpoint.timeout, _GOODBYE_S))

"""Timed calls. The clock is read before the write and right after each read; parsing comes later."""

import contextlib
import socket
from abc import ABC, abstractmethod
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

import httptools

from hil.client.session import ClientSession
from hil.errors import CheckPrevented
from hil.transports.base import Delivery
from hil.transports.http.transport import HttpTransport
from hil.transports.rate_limit import MAX_RETRIES, RATE_LIMITED
from hil.wire import jsonrpc
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES, Json, dig
from hil.wire.sse import EventParser

_READ_BYTES = 65536
_STREAM_END_S = 0.25  # covers a last chunk that waits for a delayed ACK


@dataclass(slots=True)
class Timing:
    """Times are readings of `perf_counter`."""

    sent: float
    first_byte: float = 0.0
    last_byte: float = 0.0
    reply: Json | None = None
    reply_bytes: int = 0
    failure: Literal["error", "timeout"] | None = None

    @property
    def seconds(self) -> float:
        return self.last_byte - self.sent


class Caller(ABC):
    """One connection, with one request at a time. It applies no rules and no tool policy."""

    def __init__(self, mcp: ClientSession) -> None:
        self.mcp = mcp
        self.timeout = mcp.transport.endpoint.timeout

    @abstractmethod
    def call(self, payload: bytes) -> Timing:
        """Sends a request, and waits for a response or a failure."""

    @abstractmethod
    def close(self) -> None:
        """Gives the session back as it was."""


def open_caller(mcp: ClientSession, *, quick_ack: bool = False) -> Caller:
    """With `quick_ack`, the device never waits for a delayed ACK: faster, but unlike real clients."""
    if isinstance(mcp.transport, HttpTransport) and mcp.transport.finishes_deliveries:
        return HttpCaller(mcp, quick_ack=quick_ack)
    return TransportCaller(mcp)


def _response(payload: bytes) -> Json | None:
    message = jsonrpc.decode(payload).value
    return message if isinstance(message, dict) and "method" not in message else None


class _HttpResponse:
    """The callbacks of httptools."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.on_body = self.parts.append
        self.events: EventParser | None = None
        self.retry_after = ""
        self.complete = self.keep_alive = False
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"content-type" and value.lower().startswith(b"text/event-stream"):
            self.events = EventParser()
        elif name.lower() == b"retry-after":
            self.retry_after = value.decode("latin-1")

    def on_message_complete(self) -> None:
        self.complete = True
        # ESP-IDF's server closes the socket unannounced after an error status.
        self.keep_alive = self.parser.should_keep_alive() and self.parser.get_status_code() < 300


class HttpCaller(Caller):
    """POSTs on a bare socket, as a general HTTP client would cost as much time as a fast device does."""

    def __init__(self, mcp: ClientSession, *, quick_ack: bool = False, waits: bool = False) -> None:
        """Only one that `waits` does as status 429 asks. A timing that did would be of the rate limit."""
        super().__init__(mcp)
        self._waits_left = MAX_RETRIES if waits else 0
        assert isinstance(mcp.transport, HttpTransport)
        self._client = mcp.transport.client
        self._client.drop_idle()  # it would hold one of the device's few sockets
        self._transport = mcp.transport
        self._head = mcp.transport.head("POST").removesuffix(b"\r\n")
        self._quick_ack = quick_ack and hasattr(socket, "TCP_QUICKACK")
        self._socket: socket.socket | None = None
        self._used_at = 0.0
        self._reusable: bool | None = None  # unknown until a connection has been used twice

    @property
    def connected(self) -> bool:
        return self._socket is not None

    def call(self, payload: bytes, *, new_connection: bool = False) -> Timing:
        """With `new_connection`, connecting is part of the time."""
        # Without a handshake, some headers repeat parts of the body.
        head = self._transport.head("POST", body=payload)[:-2] if self.mcp.stateless else self._head
        request = b"%bContent-Length: %d\r\n\r\n%b" % (head, len(payload), payload)
        response = _HttpResponse()
        if new_connection or perf_counter() - self._used_at > 1:  # the device may have closed an idle one
            self.close()
        reused = self._socket is not None
        timing = Timing(perf_counter())
        try:
            connection = self._socket = self._socket or self._client.connect()
            if not new_connection:
                timing.sent = perf_counter()
            connection.sendall(request)
            self._read_reply(connection, response, timing)
        except TimeoutError:
            timing.failure = "timeout"
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade):
            timing.failure = "error"
        if reused and self._reusable is None and timing.failure != "timeout":
            self._reusable = bool(response.parser.get_status_code())
            if not self._reusable:  # some servers close after each response and do not say so
                self.close()
                return self.call(payload)
        if response.parser.get_status_code() == 429:
            self.close()
            self._wait_as_told(response.retry_after)
            return self.call(payload, new_connection=new_connection)
        if timing.reply is None:
            timing.failure = timing.failure or "error"
        elif not response.complete and self._reusable is not False:
            self._read_stream_end(response)
        if not response.keep_alive or self._reusable is False:
            self.close()
        self._used_at = timing.last_byte
        del response.parser  # they refer to each other, which would keep a large body until a collection
        return timing

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _wait_as_told(self, retry_after: str) -> None:
        if not (self._waits_left and self._transport.endpoint.capacity.rate_limit.wait(retry_after)):
            raise CheckPrevented(RATE_LIMITED)
        self._waits_left -= 1

    def _read_reply(self, connection: socket.socket, response: _HttpResponse, timing: Timing) -> None:
        received = 0
        while timing.reply is None:
            if self._quick_ack:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            data = connection.recv(_READ_BYTES)
            timing.last_byte = perf_counter()
            timing.first_byte = timing.first_byte or timing.last_byte
            received += len(data)
            if timing.seconds > self.timeout:
                raise TimeoutError
            if received > MAX_MESSAGE_BYTES:
                return
            response.parser.feed_data(data)
            ended = response.complete or not data
            if response.events is not None:
                bodies = [event.data or b"" for event in response.events.feed(b"".join(response.parts))]
                response.parts.clear()
            else:
                bodies = [b"".join(response.parts)] if ended else []
            for body in bodies:
                if timing.reply is None:
                    timing.reply, timing.reply_bytes = _response(body), len(body)
            if ended:
                return

    def _read_stream_end(self, response: _HttpResponse) -> None:
        assert self._socket is not None
        deadline = perf_counter() + _STREAM_END_S
        self._socket.settimeout(_STREAM_END_S)
        with contextlib.suppress(OSError, httptools.HttpParserError):
            while not response.complete and perf_counter() < deadline:
                if not (data := self._socket.recv(_READ_BYTES)):
                    break
                response.parts.clear()
                response.parser.feed_data(data)
        self._socket.settimeout(self.timeout)
        if not response.complete:
            self._reusable = False


class TransportCaller(Caller):
    """Any transport, timed by taking the place of its observer. It cannot see the first byte."""

    def __init__(self, mcp: ClientSession) -> None:
        super().__init__(mcp)
        self._arrivals: list[tuple[float, bytes]] = []
        self._notified: dict[str, float] = {}
        self._observer, mcp.transport.observer = mcp.transport.observer, self

    def call(self, payload: bytes) -> Timing:
        transport = self.mcp.transport
        transport.poll(0)
        self._arrivals.clear()
        self._notified.clear()
        request_id = dig(jsonrpc.decode(payload).value, "id")
        timing = Timing(perf_counter())
        delivery = transport.send(payload)

        def done() -> object:
            self._take_arrivals(timing, request_id)
            return timing.reply or delivery.failure or delivery.refusal or transport.exhausted(delivery)

        if not transport.wait(done):
            timing.failure = "timeout"
        elif timing.reply is None:
            timing.failure = "error"
        delivery.answered = True
        return timing

    def notified_at(self, method: str) -> float | None:
        """When this notification first came since the last call was sent. Waits for it."""

        def done() -> object:
            self._take_arrivals(Timing(0), None)
            return method in self._notified

        self.mcp.transport.wait(done, min(self.timeout, 2))
        return self._notified.get(method)

    def close(self) -> None:
        self.mcp.transport.observer = self._observer

    def _take_arrivals(self, timing: Timing, request_id: object) -> None:
        for arrived, payload in self._arrivals:
            message = jsonrpc.decode(payload).value
            if isinstance(method := dig(message, "method"), str):
                self._notified.setdefault(method, arrived)
            elif isinstance(message, dict) and message.get("id") in (request_id, None):  # not a late one
                timing.first_byte = timing.last_byte = arrived
                timing.reply, timing.reply_bytes = message, len(payload)
        self._arrivals.clear()

    def sending(self, payload: bytes, delivery: Delivery) -> None:
        delivery.expects_reply = True

    def received(self, payload: bytes, delivery: Delivery | None) -> None:
        self._arrivals.append((perf_counter(), payload))

    def note(self, label: str, text: str | bytes) -> None:
        pass

    def judge(self, requirement: str, case: str, problem: str | None) -> None:
        pass

    def request_health_check(self) -> None:
        self._observer.request_health_check()

"""Timed calls. The clock is read before the write and right after each read; parsing comes later."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

from hil.client.session import ClientSession
from hil.errors import CheckPrevented
from hil.transports.base import Delivery
from hil.transports.http.client import HttpClient
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.rate_limit import MAX_RETRIES, RATE_LIMITED
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig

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


class HttpCaller(Caller):
    """POSTs with nothing between it and the HTTP client: no observer, no transcript."""

    def __init__(self, mcp: ClientSession, *, quick_ack: bool = False, waits: bool = False) -> None:
        """Only one that `waits` does as status 429 asks. A timing that did would be of the rate limit."""
        super().__init__(mcp)
        assert isinstance(mcp.transport, HttpTransport)
        mcp.transport.client.drop_idle()  # it would hold one of the device's few sockets
        self._transport = mcp.transport
        self._client = HttpClient(mcp.transport.endpoint, keeps_its_socket=True)
        self._head = mcp.transport.head("POST").removesuffix(b"\r\n")
        self._quick_ack, self._waits = quick_ack, waits
        self._streams_end = True

    @property
    def connected(self) -> bool:
        return self._client.has_idle_connection

    def call(self, payload: bytes, *, new_connection: bool = False) -> Timing:
        """With `new_connection`, connecting is part of the time."""
        # Without a handshake, some headers repeat parts of the body.
        head = self._transport.head("POST", body=payload)[:-2] if self.mcp.stateless else self._head
        request = b"%bContent-Length: %d\r\n\r\n%b" % (head, len(payload), payload)
        exchange = HttpExchange("POST", lambda _: None)
        exchange.timed = True
        exchange.quick_ack &= self._quick_ack
        exchange.retries = 0 if self._waits else MAX_RETRIES
        if new_connection:
            self._client.drop_idle()
        started = perf_counter()
        self._client.start(exchange, request)
        timing = Timing(started)
        self._await_reply(exchange, timing)
        if not new_connection:
            timing.sent = exchange.written_at or started
        if self._transport.endpoint.capacity.rate_limit.refused(exchange.status):
            raise CheckPrevented(RATE_LIMITED)
        return timing

    def reconnect(self) -> None:
        """Opens a new connection for the next call."""
        self._client.drop_idle()
        self._client.connect_ahead()

    def close(self) -> None:
        self._client.close()

    def _await_reply(self, exchange: HttpExchange, timing: Timing) -> None:
        seen = 0
        while True:
            bodies = [event.data or b"" for event in exchange.events[seen:]]
            seen += len(bodies)
            for body in [bytes(exchange.body)] if exchange.finished and not exchange.is_stream else bodies:
                if timing.reply is None:
                    timing.reply, timing.reply_bytes = _response(body), len(body)
            if timing.reply is not None or not self._read(exchange, timing.sent + self.timeout):
                break
        timing.first_byte, timing.last_byte = exchange.first_read_at, exchange.read_at
        if timing.reply is None:
            timing.failure = "timeout" if perf_counter() - timing.sent >= self.timeout else "error"
        elif self._streams_end:  # so that the connection can be used again
            while self._read(exchange, timing.last_byte + _STREAM_END_S):
                pass
            self._streams_end = exchange.finished
        exchange.close()

    def _read(self, exchange: HttpExchange, deadline: float) -> bool:
        """False once there is nothing more to wait for."""
        if exchange.finished or (remaining := deadline - perf_counter()) <= 0:
            return False
        self._client.read(exchange, remaining)
        return True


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

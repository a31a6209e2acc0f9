"""HTTP/1.1 to one endpoint, several exchanges at a time.

An ordinary HTTP library refuses to send what is malformed, retries and redirects behind the caller's
back, and has a deadline for each read where a tester needs one for the whole reply.
"""

import contextlib
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary, WeakSet

from hil.errors import SkipCheck
from hil.transports.base import Endpoint
from hil.transports.capacity import Capacity
from hil.transports.http.exchange import HttpExchange
from hil.transports.idle_connection import IdleConnection
from hil.transports.rate_limit import MAX_RETRIES

Headers = Mapping[str, str | None]

_SOCKET_WAIT_S = 2.0
_STREAM_END_S = 0.01
_PREPARE_S = 0.3

# The clients that may hold some of one device's sockets.
_CLIENTS: "WeakKeyDictionary[Capacity, WeakSet[HttpClient]]" = WeakKeyDictionary()


def merge_headers(*layers: Headers) -> dict[str, str]:
    """Later layers win whatever the letter case, and None removes a header."""
    latest = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return {name: value for name, value in latest.values() if value is not None}


class HttpClient:
    """An HTTP/1.1 client on raw sockets, which can send any bytes."""

    def __init__(self, endpoint: Endpoint, *, keeps_its_socket: bool = False) -> None:
        """One that `keeps_its_socket` neither gives it up for other clients, nor takes theirs."""
        self._endpoint = endpoint
        self._url = urlsplit(endpoint.url)
        self.spellings: dict[str, str] = {}  # for a header name, what is sent in its place
        self.borrows = False  # it may use a connection that another such client has left idle
        self._open: list[HttpExchange] = []
        self._idle = IdleConnection()
        self._idle_is: Literal["own", "inherited", "borrowed", "unused"] = "own"
        self._wants_new = False
        self._keeps_its_socket = keeps_its_socket
        self._keeps_alive: bool | None = None  # unknown until a connection has been used twice
        self._neighbours = (
            WeakSet() if keeps_its_socket else _CLIENTS.setdefault(endpoint.capacity, WeakSet())
        )
        self._neighbours.add(self)

    @property
    def target(self) -> str:
        return (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")

    @property
    def has_idle_connection(self) -> bool:
        return self._idle.is_open

    @property
    def open_exchanges(self) -> list[HttpExchange]:
        return [exchange for exchange in self._open if not exchange.finished]

    @property
    def free_sockets(self) -> int:
        """Of those that the device has shown. One stays spare, as it may still hold one that we closed."""
        busy = sum(len(client.open_exchanges) for client in self._neighbours)
        return self._endpoint.capacity.kept_sockets - 1 - busy

    def overlap(self, started: Iterable[HttpExchange]) -> Iterator[HttpExchange]:
        """Draws on `started`, which sends each request, so that the free sockets stay busy.

        Wait for each exchange as it comes. The rest are not read meanwhile, so each connection is reused.
        """
        width, window = self.free_sockets, deque[HttpExchange]()

        def oldest() -> HttpExchange:
            window[0].paused = False
            return window.popleft()

        for exchange in started:
            exchange.paused = True
            window.append(exchange)
            if len(window) >= width:
                yield oldest()
        while window:
            yield oldest()

    def head(self, method: str, headers: Headers, target: str | None = None) -> bytes:
        fields = merge_headers({"Host": self._url.netloc}, headers)
        lines = [f"{method} {target or self.target} HTTP/1.1"]
        lines += [f"{self.spellings.get(name, name)}: {value}" for name, value in fields.items()]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def start(self, exchange: HttpExchange, data: bytes, *, fresh: bool = False) -> None:
        """Sends `data`, on a connection of its own if `fresh`."""
        unused = self._take_unused()
        idle, self._wants_new = None if fresh or unused else self._take_idle(), False
        exchange.reused = idle is not None and self._idle_is != "unused"
        exchange.borrowed = exchange.reused and self._idle_is != "own"
        if idle is None:
            self.free_a_socket()
        if exchange.retries < MAX_RETRIES:
            exchange.retry = lambda: self._retry_later(exchange, data)
        if exchange.reused and self._forgives_closing():
            exchange.resend = lambda: self._start_again(exchange, data)
        try:
            exchange.socket = idle or unused or self.connect()
        except OSError as error:
            exchange.fail(f"cannot connect ({error.strerror or error})")
            return
        self._open = [*self.open_exchanges, exchange]
        self._neighbours.add(self)  # it may have been closed
        exchange.write(data, self._endpoint.timeout)

    def poll(self, timeout: float) -> None:
        self._open = self.open_exchanges
        waiting = {e.socket: e for e in self._open if e.socket is not None and not e.paused}
        if not waiting:
            time.sleep(min(timeout, 0.05))
            return
        for ready in select.select(list(waiting), [], [], timeout)[0]:
            if not waiting[ready].finished:
                self.read(waiting[ready])

    def read(self, exchange: HttpExchange, timeout: float = 0.0) -> None:
        """Waits for this one alone, which takes fewer steps than `poll` does."""
        exchange.read(timeout)
        if exchange.finished:
            self._retire(exchange)

    def inherit_connection(self) -> None:
        """Takes the one that an earlier client left, for a request that does no harm if it is sent twice."""
        if not self._idle and self._endpoint.capacity.spare.pass_to(self._idle, self._endpoint.url):
            self._idle_is = "inherited"

    def take_connection_of(self, other: "HttpClient") -> None:
        """Carries on for a client of the same session, which is closed."""
        other._idle.pass_to(self._idle, self._endpoint.url)
        self._idle_is, self._keeps_alive = other._idle_is, other._keeps_alive
        other.close()

    def await_stream_end(self) -> None:
        """A stream's end may trail its reply by less than a new connection would cost."""
        for exchange in [e for e in self.open_exchanges if not e.paused][-1:] if not self._idle else ():
            if exchange.answered and exchange.method == "POST":
                patience = (exchange.first_read_at - exchange.written_at) / 2
                self.read(exchange, min(patience, _STREAM_END_S))

    def leave_connection(self) -> None:
        """Keeps it for a later client. Call it only after a plain request was served."""
        if self._endpoint.capacity.takes_spare:
            self._idle.pass_to(self._endpoint.capacity.spare, self._endpoint.url)

    def connect_ahead(self) -> None:
        """For the next request, which will meet any failure again and report it."""
        if not self._idle:
            self.free_a_socket()
            with contextlib.suppress(OSError):
                self._idle.put(self._endpoint.url, self.connect())
                self._idle_is = "unused"

    def prepare_connection(self) -> None:
        """Opens one for the next request, while a response is on its way that may end the present one."""
        # A server may send a TLS session ticket at any time, which would pass for its hanging up.
        if self.free_sockets > 0 and self._url.scheme == "http":
            with contextlib.suppress(OSError):
                self._endpoint.capacity.unused.put(self._endpoint.url, self.connect(_PREPARE_S))

    def drop_idle(self) -> None:
        """Its next request goes on a new connection."""
        self._idle.drop()
        self._wants_new = True

    def close(self) -> None:
        self.drop_idle()
        for exchange in self._open:
            exchange.close()
        self._neighbours.discard(self)

    def free_a_socket(self) -> None:
        """Before a new connection: gives idle ones back, and lets busy ones finish if the device is full."""
        capacity, deadline = (
            self._endpoint.capacity,
            time.monotonic() + min(_SOCKET_WAIT_S, self._endpoint.timeout),
        )
        while True:
            for client in self._neighbours:
                client._idle.drop()
            busy = [exchange for client in self._neighbours for exchange in client.open_exchanges]
            if capacity.sockets is None or len(busy) < capacity.sockets:
                return
            if lingering := [each for each in busy if each.answered and each.method == "POST"]:
                lingering[0].close()
            elif time.monotonic() > deadline or all(each.method == "GET" for each in busy):
                raise SkipCheck(f"it needs more connections at once than the device's {capacity.sockets}")
            for client in [client for client in self._neighbours if client.open_exchanges]:
                client.poll(0.02)

    def _retry_later(self, exchange: HttpExchange, data: bytes) -> bool:
        """The spec's demand for a rate limit allows a refusal at any time."""
        asked, limit = exchange.headers.get("retry-after", ""), self._endpoint.capacity.rate_limit
        if exchange.method == "GET" and not (asked and limit.refused(exchange.status)):
            return False  # it has no room for another stream
        if not limit.wait_out(exchange.status, asked, exchange.retries):
            return False
        self._open.remove(exchange)
        exchange.rewind()
        self.start(exchange, data, fresh=True)
        return True

    def _forgives_closing(self) -> bool:
        """Whether a request is sent again if its reused connection ends with no response.

        Some servers close after each response and do not say so. Of any other, the request may be why.
        """
        observed = self._endpoint.observed
        if self._idle_is == "inherited":
            return True
        if observed.keeps_connections:
            return False
        is_first, self._keeps_alive = self._keeps_alive is None, self._keeps_alive is not False
        return is_first or observed.closes_unannounced

    def _start_again(self, exchange: HttpExchange, data: bytes) -> None:
        assert exchange.socket is not None
        exchange.socket.close()
        exchange.socket = None
        if not self._endpoint.observed.keeps_connections:
            self._keeps_alive, self._endpoint.observed.closes_unannounced = False, True
        self._open.remove(exchange)
        self.start(exchange, data, fresh=True)

    def _retire(self, exchange: HttpExchange) -> None:
        exchange.retry = exchange.resend = None  # they refer to it, which would keep it from being freed
        if exchange.reusable and exchange.socket and not self._idle and self._keeps_alive is not False:
            self._idle.put(self._endpoint.url, exchange.socket)
            self._idle_is, exchange.socket = "own", None
        exchange.close()

    def _take_idle(self) -> socket.socket | None:
        if self.borrows and not (self._idle or self._wants_new):
            for other in self._neighbours:
                if other.borrows and other._endpoint.url == self._endpoint.url:
                    other.leave_connection()
            self.inherit_connection()
            self._idle_is = "borrowed"  # any request may go on it
        return self._idle.take(self._endpoint.url)

    def _take_unused(self) -> socket.socket | None:
        """It goes before an idle one, so that it is not closed with nothing sent: that has its own check."""
        return None if self._keeps_its_socket else self._endpoint.capacity.unused.take(self._endpoint.url)

    def connect(self, timeout: float | None = None) -> socket.socket:
        self._endpoint.capacity.drop_connections()
        secure = self._url.scheme == "https"
        port = self._url.port or (443 if secure else 80)
        connection = self._endpoint.observed.connect(
            self._url.hostname, port, timeout or self._endpoint.timeout
        )
        if not secure:
            return connection
        context = self._endpoint.tls or ssl.create_default_context()
        return context.wrap_socket(connection, server_hostname=self._url.hostname)

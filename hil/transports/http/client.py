"""HTTP/1.1 to one endpoint, several exchanges at a time.

An ordinary HTTP library refuses to send what is malformed, retries and redirects behind the caller's
back, and has a deadline for each read where a tester needs one for the whole reply.
"""

import select
import socket
import ssl
import time
from collections.abc import Mapping
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary, WeakSet

from hil.errors import SkipCheck
from hil.transports.base import Endpoint
from hil.transports.capacity import Capacity
from hil.transports.http.exchange import HttpExchange
from hil.transports.rate_limit import MAX_RETRIES

Headers = Mapping[str, str | None]

_MAX_IDLE_S = 1.0  # well below any keep-alive timeout, so that reuse never races with the server's close
_SOCKET_WAIT_S = 2.0

# The clients that share one device's sockets.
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
        self._open: list[HttpExchange] = []
        self._idle: socket.socket | None = None
        self._idle_since = 0.0
        self._is_inherited = False  # the idle connection was another client's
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
        return self._idle is not None

    @property
    def open_exchanges(self) -> list[HttpExchange]:
        return [exchange for exchange in self._open if not exchange.finished]

    def head(self, method: str, headers: Headers, target: str | None = None) -> bytes:
        fields = merge_headers({"Host": self._url.netloc}, headers)
        lines = [f"{method} {target or self.target} HTTP/1.1"]
        lines += [f"{self.spellings.get(name, name)}: {value}" for name, value in fields.items()]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def start(self, exchange: HttpExchange, data: bytes, *, fresh: bool = False) -> None:
        """Sends `data`, on a connection of its own if `fresh`."""
        idle = None if fresh else self._take_idle()
        if idle is None:
            self.free_a_socket()
        if exchange.retries < MAX_RETRIES:
            exchange.retry = lambda: self._retry_later(exchange, data)
        exchange.reused = idle is not None
        inherited, self._is_inherited = self._is_inherited, False
        if exchange.reused and inherited:
            exchange.resend = lambda: self._start_again(exchange, data)
        elif exchange.reused and self._keeps_alive is None:
            self._keeps_alive = True
            exchange.resend = lambda: self._start_again(exchange, data)
        try:
            exchange.socket = idle or self.connect()
        except OSError as error:
            exchange.fail(f"cannot connect ({error.strerror or error})")
            return
        self._open = [*self.open_exchanges, exchange]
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

    def inherit_connection(self, *, resend: bool = True) -> None:
        """Takes the one that an earlier client left. With `resend`, finding it closed is forgiven."""
        if self._idle is None and (spare := self._endpoint.capacity.spare.take(self._endpoint.url)):
            (self._idle, self._idle_since), self._is_inherited = spare, resend
            self._keeps_alive = self._keeps_alive if resend else True

    def leave_connection(self) -> None:
        """Keeps it for a later client. Call it only after a plain request was served."""
        spare = self._endpoint.capacity.spare
        if self._idle is not None and spare.is_allowed:
            spare.put(self._endpoint.url, self._idle, self._idle_since)
            self._idle = None

    def drop_idle(self) -> None:
        if self._idle is not None:
            self._idle.close()
            self._idle = None

    def close(self) -> None:
        self.drop_idle()
        for exchange in self._open:
            exchange.close()

    def free_a_socket(self) -> None:
        """Before a new connection: gives idle ones back, and lets busy ones finish if the device is full."""
        capacity, deadline = (
            self._endpoint.capacity,
            time.monotonic() + min(_SOCKET_WAIT_S, self._endpoint.timeout),
        )
        while True:
            for client in self._neighbours:
                client.drop_idle()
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
        """After status 429, which the spec's demand for a rate limit allows at any time."""
        asked = exchange.headers.get("retry-after", "")
        if exchange.method == "GET" and not asked:  # it has no room for another stream
            return False
        if not self._endpoint.capacity.rate_limit.wait(asked):
            return False
        self._open.remove(exchange)
        exchange.rewind()
        self.start(exchange, data, fresh=True)
        return True

    def _start_again(self, exchange: HttpExchange, data: bytes) -> None:
        """Some servers close after each response and do not say so. Only the first reuse is forgiven."""
        assert exchange.socket is not None
        exchange.socket.close()
        exchange.socket = None
        if self._keeps_alive:  # or it was inherited, which says nothing of this client's own
            self._keeps_alive = False
        self._open.remove(exchange)
        self.start(exchange, data, fresh=True)

    def _retire(self, exchange: HttpExchange) -> None:
        # One idle connection at most: a device has very few sockets.
        if exchange.reusable and self._idle is None and self._keeps_alive is not False:
            self._idle, exchange.socket = exchange.socket, None
            self._idle_since = time.monotonic()
        exchange.close()

    def _take_idle(self) -> socket.socket | None:
        stale = time.monotonic() - self._idle_since > _MAX_IDLE_S
        if self._idle is not None and (stale or select.select([self._idle], [], [], 0)[0]):
            self.drop_idle()
        idle, self._idle = self._idle, None
        return idle

    def connect(self) -> socket.socket:
        self._endpoint.capacity.spare.drop()
        secure = self._url.scheme == "https"
        port = self._url.port or (443 if secure else 80)
        connection = self._endpoint.observed.connect(self._url.hostname, port, self._endpoint.timeout)
        if not secure:
            return connection
        context = self._endpoint.tls or ssl.create_default_context()
        return context.wrap_socket(connection, server_hostname=self._url.hostname)

"""A connection that waits for its next request, since a new one costs a round trip, and more with TLS."""

import select
import socket
import time
from typing import NamedTuple

_MAX_IDLE_S = 1.0  # well below any keep-alive timeout, so that reuse never races with the server's close


class _Held(NamedTuple):
    url: str
    connection: socket.socket
    since: float


class IdleConnection:
    """Holds one at most, as a device has very few sockets. False while it holds none."""

    def __init__(self) -> None:
        self._held: _Held | None = None

    def __bool__(self) -> bool:
        return self._held is not None

    @property
    def is_open(self) -> bool:
        """Whether it holds one that the device has neither closed nor written to."""
        return self._held is not None and not select.select([self._held.connection], [], [], 0)[0]

    def put(self, url: str, connection: socket.socket) -> None:
        self.drop()
        self._held = _Held(url, connection, time.monotonic())

    def pass_to(self, other: "IdleConnection", url: str) -> bool:
        """False if it holds none to this URL."""
        if self._held is None or self._held.url != url:
            return False
        other.drop()
        other._held, self._held = self._held, None
        return True

    def take(self, url: str) -> socket.socket | None:
        """None unless it holds one to this URL that is still fit for a request."""
        if (held := self._held) is None or held.url != url:
            return None
        if time.monotonic() - held.since > _MAX_IDLE_S or not self.is_open:
            self.drop()
            return None
        self._held = None
        return held.connection

    def drop(self) -> None:
        if self._held is not None:
            self._held.connection.close()
            self._held = None

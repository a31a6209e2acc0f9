"""A connection that outlives its client, since a new one costs a round trip, and more with TLS."""

import socket


class SpareConnection:
    """At most one for a device. It gives way to any new connection."""

    def __init__(self) -> None:
        self.is_allowed = False  # a trial has shown that the device keeps sessions and connections apart
        self._held: tuple[str, socket.socket, float] | None = None

    def put(self, url: str, connection: socket.socket, idle_since: float) -> None:
        self.drop()
        self._held = url, connection, idle_since

    def take(self, url: str) -> tuple[socket.socket, float] | None:
        if self._held is None or self._held[0] != url:
            return None
        held, self._held = self._held, None
        return held[1:]

    def drop(self) -> None:
        if self._held is not None:
            self._held[1].close()
            self._held = None

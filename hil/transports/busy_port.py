"""Some network stacks, such as smoltcp and the W5500's, listen again only once their one client has left."""

import contextlib
import socket
import time
from weakref import WeakSet

Address = tuple[str | None, int]

_LISTENS_AGAIN_S, _PAUSE_S = 0.3, 0.01
_ACCEPT_S = 0.02


class BusyPort:
    """Connects to one port, and waits for it if the connection that we have just left may keep it closed."""

    def __init__(self) -> None:
        self._closes: bool | None = None  # while it has a client. None until a trial has shown it.
        self._took_the_last = False
        self._ours: WeakSet[socket.socket] = WeakSet()

    def connect(self, address: Address, timeout: float) -> socket.socket:
        may_be_busy = self._took_the_last if self._closes is None else self._closes
        self._took_the_last = False
        try:
            connection = socket.create_connection(address, timeout)
        except ConnectionRefusedError:
            if not may_be_busy or self._has_our_client() or not (later := self._wait(address, timeout)):
                raise
            connection = later
        self._took_the_last = True
        self._ours.add(connection)
        return connection

    def _has_our_client(self) -> bool:
        return any(each.fileno() >= 0 for each in list(self._ours))

    def _wait(self, address: Address, timeout: float) -> socket.socket | None:
        """None also if the port takes a second client, as it was then closed for another reason."""
        deadline, connection = time.monotonic() + _LISTENS_AGAIN_S, None
        while connection is None and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
            connection = _try(address, timeout)
        if connection and self._closes is None:
            time.sleep(_ACCEPT_S)
            second = _try(address, timeout)
            self._closes = second is None
            if second:
                second.close()
                connection.close()
        return connection if self._closes else None


def _try(address: Address, timeout: float) -> socket.socket | None:
    with contextlib.suppress(OSError):
        return socket.create_connection(address, timeout)
    return None

"""A serial line to a device. It outlives the sessions that take turns on it."""

import threading
from collections import deque
from collections.abc import Callable

from hil.transports.channel import Channel
from hil.wire.framing import Splitter
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES

DEFAULT_BAUD = 115200
_BITS_PER_BYTE = 10
_WRITE_BYTES = 1024  # so that a port's deadline for one write suits a message of any length


class Line(Channel):
    """The port's reader thread calls `feed`; all else happens on the test's thread."""

    def __init__(
        self,
        write: Callable[[bytes], None],
        baud: int = DEFAULT_BAUD,
        has_ended: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__()
        self.has_ended = has_ended  # only a command's output can
        self.mid_message = True  # the device may hold the start of a message, which never expires
        self.splitter: Splitter | None = None
        self.echoes: deque[bytes] = deque(maxlen=64)  # what was sent lately
        self._write = write
        self._seconds_per_byte = _BITS_PER_BYTE / baud
        self._unread = bytearray()
        self._arrived = threading.Condition()

    def feed(self, data: bytes) -> None:
        with self._arrived:
            self._unread += data
            del self._unread[: -2 * MAX_MESSAGE_BYTES]
            self._arrived.notify()

    def read(self, timeout: float) -> bytes:
        """All that has arrived. Waits only if there is nothing."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._unread, timeout)
            data, self._unread = bytes(self._unread), bytearray()
        self.airtime += len(data) * self._seconds_per_byte
        return data

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_BYTES):
            self._write(data[start : start + _WRITE_BYTES])
        self.airtime += len(data) * self._seconds_per_byte

"""One message a line, on a TCP connection."""

import contextlib
import select
import socket
import time
from urllib.parse import urlsplit

from hil.transports.base import Delivery, Endpoint, Observer
from hil.transports.duplex import ByteStreamTransport
from hil.wire.framing import Flaw, LineSplitter, Piece

_READ_BYTES = 65536


class Tcp(ByteStreamTransport):
    """JSON lines. Each connection is a session of its own."""

    name = "tcp"
    schemes = ("tcp",)

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.ended: str | None = None  # why the connection is over
        self._socket: socket.socket | None = None
        self._splitter = LineSplitter()

    def listen(self) -> bool:
        if self._socket is None and self.ended is None:
            url = urlsplit(self.endpoint.url)
            try:
                self._socket = self.endpoint.observed.connect(
                    url.hostname, url.port or 0, self.endpoint.timeout
                )
            except OSError as error:
                self._end(f"cannot connect ({error.strerror or error})")
        return self.ended is None

    def frame(self, payload: bytes) -> bytes:
        return payload + b"\n"

    def send(self, payload: bytes) -> Delivery:
        if not payload.strip():
            blank = Delivery()
            self.observer.sending(payload, blank)
            blank.finished, blank.turned_down = True, "tcp cannot carry an empty message"
            return blank
        return super().send(payload.replace(b"\n", b"\t"))  # JSON allows a tab wherever it allows a newline

    def write(self, data: bytes) -> None:
        if self.listen() and self._socket is not None:
            with contextlib.suppress(OSError):  # no verdict: a refusal may be waiting to be read
                self._socket.sendall(data)
        else:
            self._fail_pending()

    def poll(self, timeout: float) -> None:
        if self._socket is None:
            time.sleep(min(timeout, 0.05))
        elif select.select([self._socket], [], [], timeout)[0]:
            self._read(self._socket)

    def close(self) -> None:
        self.ended = self.ended or "the connection is closed"
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _read(self, connection: socket.socket) -> None:
        reason = "the connection closed"
        try:
            data = connection.recv(_READ_BYTES)
        except OSError as error:
            data, reason = b"", f"the connection broke ({error.strerror or error})"
        for piece in self._splitter.feed(data or b"\n"):
            self._take(piece)
        if not data:
            for provocation in self.pairing.provocations():
                provocation.turned_down, self.spent = reason, True
            self._end(reason)

    def _take(self, piece: Piece) -> None:
        problem = piece.flaw.value if piece.flaw else None
        self.observer.judge("serial.uart-framing", problem or "", problem)
        if piece.flaw is Flaw.ENDLESS:
            self._end("a message passed the tester's size limit")
        elif piece.message:
            self.deliver_if_ours(piece.message)

    def _end(self, reason: str) -> None:
        self.ended = reason
        self.close()
        self.observer.note("received", f"({reason})")
        self.observer.request_health_check()
        self._fail_pending()

    def _fail_pending(self) -> None:
        for delivery in self.pairing.pending():
            delivery.finished, delivery.failure = True, None if delivery.turned_down else self.ended

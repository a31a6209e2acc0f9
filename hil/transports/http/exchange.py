"""One HTTP request and its response, on a socket that the caller polls."""

import contextlib
import socket
import ssl
import struct
from collections.abc import Callable

import h11

from hil.text import printable
from hil.transports.base import Delivery
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES
from hil.wire.sse import Event, EventParser

MAX_STREAM_BYTES = 4 * MAX_MESSAGE_BYTES
MAX_STREAM_EVENTS = 20_000
_READ_BYTES = 65536  # more than a TLS record, so that none stays hidden from select


def _response_parser(method: str) -> h11.Connection:
    parser = h11.Connection(h11.CLIENT)
    parser.send(h11.Request(method=method, target="/", headers=[("Host", "device")]))
    parser.send(h11.EndOfMessage())
    return parser


class HttpExchange(Delivery):
    """The request is any bytes at all; only the response has to be valid HTTP."""

    def __init__(self, method: str, on_progress: Callable[["HttpExchange"], None]) -> None:
        super().__init__()
        self.method = method
        self.status: int | None = None
        self.headers: dict[str, str] = {}  # names in lower case
        self.header_names: list[str] = []  # as the device spells them
        self.body = bytearray()  # stays empty for an event stream
        self.stream_bytes = bytearray()
        self.events: list[Event] = []
        self.event_parser = EventParser()
        self.resumes: bytes | None = None  # the Last-Event-ID that it continues from
        self.paused = False  # stop reading, as a stalled client would
        self.socket: socket.socket | None = None
        self.reused = False  # its connection had served an earlier request
        self.reusable = False
        self.resend: Callable[[], None] | None = None  # called if the connection ends before any response
        self.retry: Callable[[], bool] | None = None  # called on status 429; true if it has sent it again
        self.retries = 0
        self._on_progress = on_progress
        self._bytes_read = 0
        self._parser = _response_parser(method)

    def __repr__(self) -> str:
        return f"<{self.method}: {self.describe()}>"

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_stream(self) -> bool:
        return self.media_type == "text/event-stream"

    @property
    def refusal(self) -> str | None:
        return self._status_text() if self.status is not None and self.status >= 300 else None

    def describe(self) -> str:
        if self.status is None:
            return self.failure or "no HTTP response"
        return f"{self._status_text()}, then {self.failure}" if self.failure else self._status_text()

    def write(self, data: bytes, timeout: float = 10.0) -> None:
        """Sends more of the request. A failed write is no verdict: a refusal may be waiting to be read."""
        if self.socket is not None:
            with contextlib.suppress(OSError):
                self.socket.settimeout(timeout)
                self.socket.sendall(data)

    def close(self, *, reset: bool = False) -> None:
        """Ends the connection with a FIN, or with a RST."""
        self.finished = True
        if self.socket is not None:
            if reset:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.socket.close()
            self.socket = None

    def rewind(self) -> None:
        """Forgets the response, so that the request can be sent again."""
        self.close()
        self.finished, self.status, self.retry, self._bytes_read = False, None, None, 0
        self.headers, self.body, self._parser = {}, bytearray(), _response_parser(self.method)
        self.retries += 1

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.close()
        self._on_progress(self)

    def read(self) -> None:
        """Takes in what the socket has, without blocking."""
        assert self.socket is not None
        try:
            self.socket.setblocking(False)
            data = self.socket.recv(_READ_BYTES)
            if hasattr(socket, "TCP_QUICKACK"):
                # Firmware that replies in several small writes waits 40 ms for each delayed ACK.
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return
        except OSError as error:
            if not self._resent():
                self.fail(f"the connection broke ({error.strerror or error})")
            return
        if not data and self._resent():
            return
        self._bytes_read += len(data)
        try:
            self._parse(data)
        except h11.RemoteProtocolError as error:
            self.fail(f"invalid HTTP ({printable(str(error), 120)})" if data else "the connection closed")
            return
        if self.status == 429 and self.retry is not None and self.retry():
            return
        if excess := self._excess():
            self.fail(f"the response passed the tester's limit of {excess}")
        else:
            self._on_progress(self)

    def _resent(self) -> bool:
        resend, self.resend = self.resend, None
        if resend is None or self._bytes_read:
            return False
        resend()
        return True

    def _parse(self, data: bytes) -> None:
        self._parser.receive_data(data)
        while not self.finished and (event := self._parser.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Response):
                self.status = event.status_code
                self.header_names = [name.decode("latin-1") for name, _ in event.headers.raw_items()]
                for raw_name, raw_value in event.headers:
                    name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
                    earlier = self.headers.get(name, value)
                    self.headers[name] = value if earlier == value else f"{earlier}, {value}"
            elif isinstance(event, h11.Data) and self.is_stream:
                self.stream_bytes += event.data
                self.events += self.event_parser.feed(bytes(event.data))
            elif isinstance(event, h11.Data):
                self.body += event.data
            elif isinstance(event, h11.EndOfMessage | h11.ConnectionClosed):
                self.finished = True
                keep_alive = self._parser.their_state is h11.DONE and not self._parser.trailing_data[0]
                # ESP-IDF's server closes the socket unannounced after an error status.
                self.reusable = keep_alive and self.refusal is None

    def _excess(self) -> str | None:
        if max(len(self.body), self.event_parser.pending_bytes) > MAX_MESSAGE_BYTES:
            return f"{MAX_MESSAGE_BYTES >> 20} MiB for one message"
        if self._bytes_read > MAX_STREAM_BYTES:
            return f"{MAX_STREAM_BYTES >> 20} MiB for one stream"
        if len(self.events) > MAX_STREAM_EVENTS:
            return f"{MAX_STREAM_EVENTS} events for one stream"
        return None

    def _status_text(self) -> str:
        if self.is_stream:
            cut_short = self.finished and self.event_parser.pending_bytes
            detail = " whose last event lacks its blank line" if cut_short else ""
            return f"HTTP {self.status} with an event stream{detail}"
        if not self.body:
            return f"HTTP {self.status} with no body"
        return f"HTTP {self.status} with the body {printable(bytes(self.body), 160)}"

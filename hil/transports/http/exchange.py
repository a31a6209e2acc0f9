"""One HTTP request and its response, on a socket that the caller polls."""

import contextlib
import socket
import ssl
import struct
from collections.abc import Callable
from time import perf_counter

from hil.text import printable
from hil.transports.base import Delivery
from hil.transports.http.response import InvalidHttp, ResponseParser
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES
from hil.wire.sse import Event, EventParser

MAX_STREAM_BYTES = 4 * MAX_MESSAGE_BYTES
MAX_STREAM_EVENTS = 20_000
_PAST_LIMIT = "the response passed the tester's limit of"
_READ_BYTES = 65536  # more than a TLS record, so that none stays hidden from select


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
        self.borrowed = False  # that was another client's
        self.reusable = False
        self.resend: Callable[[], None] | None = None  # called if the connection ends before any response
        self.retry: Callable[[], bool] | None = None  # called on 429 or 503; true if it has sent it again
        self.retries = 0
        self.quick_ack = hasattr(socket, "TCP_QUICKACK")
        self.timed = (
            False  # `write` then waits for the first bytes, so that none of our code is in their time
        )
        self._unread: bytes | None = None
        self.written_at = self.first_read_at = self.read_at = 0.0  # readings of perf_counter
        self._on_progress = on_progress
        self._bytes_read = 0
        self._parser = ResponseParser(method)

    def __repr__(self) -> str:
        return f"<{self.method}: {self.describe()}>"

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_stream(self) -> bool:
        return self.media_type == "text/event-stream"

    @property
    def raw_head(self) -> bytes:
        return self._parser.head.raw if self._parser.head else b""

    @property
    def has_surplus(self) -> bool:
        """Whether more bytes came with the last ones of the response."""
        return self._parser.surplus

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
                self.written_at, self.first_read_at = perf_counter(), 0.0
                self.socket.sendall(data)
                if self.timed:
                    self._unread = self.socket.recv(_READ_BYTES)
                    self.read_at = perf_counter()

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
        self.headers, self.body, self._parser = {}, bytearray(), ResponseParser(self.method)
        self.resend, self.retries = None, self.retries + 1

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.close()
        self.report()

    def report(self) -> None:
        """Tells its transport of what has come."""
        self._on_progress(self)

    def take_body(self, piece: bytes) -> None:
        if not self.is_stream:
            self.body += piece
        elif piece:
            self.stream_bytes += piece
            self.events += self.event_parser.feed(piece)

    def read(self, timeout: float = 0.0) -> None:
        """Takes in what the socket has, or gets within `timeout`."""
        assert self.socket is not None
        try:
            if self.socket.timeout != timeout:
                self.socket.settimeout(timeout)
            data, self._unread = self._unread, None
            if data is None:
                data = self.socket.recv(_READ_BYTES)
                self.read_at = perf_counter()
            self.first_read_at = self.first_read_at or self.read_at
            if self.quick_ack:
                # Firmware that replies in several small writes waits 40 ms for each delayed ACK.
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except OSError as error:
            if isinstance(error, BlockingIOError | ssl.SSLWantReadError) or error.errno is None:
                return  # nothing yet. Without a number, it is our own timeout and not that of TCP.
            if not self._resent():
                self.fail(f"the connection broke ({error.strerror or error})")
            return
        if not data and self._resent():
            return
        self._bytes_read += len(data)
        try:
            self._parse(data)
        except InvalidHttp as error:
            self.fail(f"invalid HTTP ({printable(str(error), 120)})" if data else "the connection closed")
            return
        if self.status in (429, 503) and self.retry is not None and self.retry():
            return
        if excess := self.excess():
            self.fail(excess)
        else:
            self._on_progress(self)

    def _resent(self) -> bool:
        resend, self.resend = self.resend, None
        if resend is None or self._bytes_read:
            return False
        resend()
        if (self.failure or "").startswith("cannot connect"):  # the first try may be what closed the port
            self.failure = "the connection closed"
        return True

    def _parse(self, data: bytes) -> None:
        parser, pieces = self._parser, list[bytes]()
        try:
            parser.feed(data, pieces)
        finally:
            if self.status is None and (head := parser.head):
                self.status, self.headers, self.header_names = head.status, {**head.headers}, [*head.names]
            self.take_body(b"".join(pieces))
        self.finished = parser.complete
        # ESP-IDF's server closes the socket unannounced after an error status.
        self.reusable = parser.reusable and self.refusal is None

    def excess(self) -> str | None:
        """Which limit the response has passed, if any."""
        if max(len(self.body), self.event_parser.pending_bytes) > MAX_MESSAGE_BYTES:
            return f"{_PAST_LIMIT} {MAX_MESSAGE_BYTES >> 20} MiB for one message"
        if max(self._bytes_read, len(self.stream_bytes)) > MAX_STREAM_BYTES:
            return f"{_PAST_LIMIT} {MAX_STREAM_BYTES >> 20} MiB for one stream"
        if len(self.events) > MAX_STREAM_EVENTS:
            return f"{_PAST_LIMIT} {MAX_STREAM_EVENTS} events for one stream"
        return None

    def _status_text(self) -> str:
        if self.is_stream:
            cut_short = self.finished and self.event_parser.pending_bytes
            detail = " whose last event lacks its blank line" if cut_short else ""
            return f"HTTP {self.status} with an event stream{detail}"
        if not self.body:
            return f"HTTP {self.status} with no body"
        return f"HTTP {self.status} with the body {printable(bytes(self.body), 160)}"

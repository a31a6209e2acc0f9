"""Parsing one HTTP response with h11, cheaply enough for timed calls. It does no I/O.

A whole `h11.Connection` for each response takes longer than a fast device does. A device repeats a few
heads, so each is parsed once, and only the body is framed anew.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer

MAX_LINE_BYTES = 16 * 1024  # of a head or a chunk's size line that has not ended yet
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_PLAIN_LENGTH = re.compile(rb"\r\n[Cc]ontent-[Ll]ength: ([1-9]\d{0,8})\r\n(?![ \t])")


class InvalidHttp(Exception):
    """The bytes are no HTTP response, or ended within one."""


@dataclass(frozen=True)
class Head:
    """The status line and headers, and what they say of the body and the connection."""

    status: int
    headers: dict[str, str]  # names in lower case
    names: list[str]  # as the device spells them
    chunked: bool
    length: int | None  # None if it is chunked, or lasts until the connection ends
    keeps_alive: bool
    raw: bytes


class ResponseParser:
    """Takes the bytes of a response as they come, and gives those of its body."""

    def __init__(self, method: str) -> None:
        self.head: Head | None = None
        self.complete = False
        self.reusable = False  # the connection can carry another request
        self.surplus = False  # bytes came after its end
        self._method = method
        self._unparsed = b""
        self._received = 0
        self._chunks: tuple[ChunkedReader, ReceiveBuffer] | None = None

    def feed(self, data: bytes, body: list[bytes]) -> None:
        """Appends to `body`, also what came before an error. Empty `data` is the end of the connection."""
        if not data:
            if self.head is None or self.head.chunked or self.head.length is not None:
                raise InvalidHttp
            self.complete = True
            return
        try:
            data = data if self.head else self._past_the_head(data)
            if self.head and self.head.chunked:
                self._read_chunks(self.head, data, body)
            elif self.head and self.head.length is not None:
                missing = self.head.length - self._received
                body.append(data[:missing])
                self._received += len(data)
                self.complete = len(data) >= missing
                self.surplus = len(data) > missing
                self.reusable = self.complete and self.head.keeps_alive and not self.surplus
            elif self.head:
                body.append(data)
        except h11.ProtocolError as error:
            raise InvalidHttp(error) from None

    def _past_the_head(self, data: bytes) -> bytes:
        data = self._unparsed + data
        while self.head is None and (end := _END_OF_HEAD.search(data)):
            self.head, data = _read_head(self._method, data[: end.end()]), data[end.end() :]
        if self.head is None and data and (data[0] <= 0x20 or len(data) > MAX_LINE_BYTES):
            _parse_head(self._method, data)  # raises, in h11's words
        self._unparsed = b"" if self.head else data
        return data

    def _read_chunks(self, head: Head, data: bytes, body: list[bytes]) -> None:
        read, buffer = self._chunks = self._chunks or (ChunkedReader(), ReceiveBuffer())
        buffer += data
        while isinstance(event := read(buffer), h11.Data):
            body.append(bytes(event.data))
        self.complete = event is not None
        self.surplus = self.complete and bool(buffer)
        self.reusable = self.complete and head.keeps_alive and not self.surplus
        if not self.complete and len(buffer) > MAX_LINE_BYTES:
            raise InvalidHttp("Receive buffer too long")


def read_fields(fields: Iterable[tuple[bytes, bytes]]) -> tuple[dict[str, str], list[str]]:
    """The headers by their names in lower case, and each name as it is spelled. Repeats are forgiven."""
    headers, names = dict[str, str](), list[str]()
    for raw_name, raw_value in fields:
        names.append(name := raw_name.decode("latin-1"))
        earlier = headers.get(name.lower(), value := raw_value.decode("latin-1"))
        headers[name.lower()] = value if earlier == value else f"{earlier}, {value}"
    return headers, names


def _read_head(method: str, data: bytes) -> Head | None:
    """Heads that differ only in their Content-Length are parsed as one."""
    if (found := _PLAIN_LENGTH.search(data)) and data.lower().count(b"content-length") == 1:
        like = _parse_head(method, data[: found.start(1)] + b"1" + data[found.end(1) :])
        if like and like.length == 1:
            headers = like.headers | {"content-length": found[1].decode()}
            return Head(like.status, headers, like.names, False, int(found[1]), like.keeps_alive, data)
    return _parse_head(method, data)


@functools.lru_cache(maxsize=256)
def _parse_head(method: str, data: bytes) -> Head | None:
    """None for an interim response, such as 100 Continue."""
    parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_LINE_BYTES)
    parser.send(h11.Request(method=method, target="/", headers=[("Host", "device")]))
    parser.send(h11.EndOfMessage())
    parser.receive_data(data)
    if not isinstance(response := parser.next_event(), h11.Response):
        return None
    headers, names = read_fields(response.headers.raw_items())
    empty = isinstance(parser.next_event(), h11.EndOfMessage)
    chunked = not empty and "transfer-encoding" in headers
    length = (
        0 if empty else None if chunked or "content-length" not in headers else int(headers["content-length"])
    )
    return Head(response.status_code, headers, names, chunked, length, parser.our_state is h11.DONE, data)

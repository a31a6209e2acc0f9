"""One message in each WebSocket text message (RFC 6455)."""

import contextlib
import select
import socket
import ssl
import time

from websockets.client import ClientProtocol
from websockets.exceptions import PayloadTooBig
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from hil.text import printable
from hil.transports.base import Endpoint, Observer, Transport
from hil.transports.dialled.transport import DialledTransport
from hil.transports.duplex import ByteStreamTransport
from hil.transports.http.client import Headers, merge_headers
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES

MAX_CONTROL_FRAMES = 1000
_READ_BYTES = 65536
_GOODBYE_S = 0.3
_SUBPROTOCOLS = "sec-websocket-protocol"


def encode_frame(opcode: Opcode, data: bytes = b"", *, fin: bool = True, masked: bool = True) -> bytes:
    return Frame(opcode, data, fin).serialize(mask=masked)


class WebSocket(ByteStreamTransport):
    """The transport `websocket`."""

    name = "websocket"
    schemes = ("ws", "wss")

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.status: int | None = None  # of the handshake
        self.ended: str | None = None  # why the connection is over
        self.control_frames: list[Frame] = []
        self._uri = parse_uri(endpoint.url)
        self._protocol = ClientProtocol(self._uri, max_size=MAX_MESSAGE_BYTES)
        self._socket: socket.socket | None = None
        self._fragments = bytearray()
        self._leaving = False

    @classmethod
    def over(cls, endpoint: Endpoint) -> type[Transport]:
        return DialledTransport if endpoint.line else cls

    @property
    def close_code(self) -> int | None:
        """From the device's close frame, if it sent one."""
        return self._protocol.close_rcvd.code if self._protocol.close_rcvd else None

    def open(self, headers: Headers | None = None) -> bool:
        """Makes the handshake, unless that was done. False if there is no connection."""
        if self._socket is None and self.ended is None:
            try:
                self._socket = self._connect()
            except OSError as error:
                self._end(f"cannot connect ({error.strerror or error})")
                return False
            self._request_upgrade(merge_headers(self.endpoint.headers, headers or {}))
            if not self.wait(lambda: self.status or self.ended):
                self._end("the WebSocket handshake was never answered")
        return self.ended is None

    def listen(self) -> bool:
        return self.open()

    def frame(self, payload: bytes) -> bytes:
        return encode_frame(Opcode.TEXT, payload)

    def write(self, data: bytes) -> None:
        if self.open():
            self._transmit(data)
        else:
            self._fail_pending()

    def write_unusual(self, what: str, frame: bytes) -> None:
        """Sends a frame that holds no request. An error without an id is then taken to be about it."""
        self.announce(f"({what})".encode())
        self.write(frame)

    def poll(self, timeout: float) -> None:
        if self._socket is None:
            time.sleep(min(timeout, 0.05))
        elif select.select([self._socket], [], [], timeout)[0]:
            self._read(self._socket)

    def send_close(self) -> None:
        """Starts the closing handshake."""
        if self._protocol.state is State.OPEN:
            self._leaving = True
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            self._flush()

    def drop(self) -> None:
        """Closes the socket without a goodbye."""
        self.ended = self.ended or "the connection is closed"
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def close(self) -> None:
        if self._socket is not None:
            self.send_close()
            self.wait(lambda: self.ended, _GOODBYE_S)
        self.drop()

    def _connect(self) -> socket.socket:
        connection = self.endpoint.observed.connect(self._uri.host, self._uri.port, self.endpoint.timeout)
        self.endpoint.observed.sessions += 1
        if not self._uri.secure:
            return connection
        context = self.endpoint.tls or ssl.create_default_context()
        return context.wrap_socket(connection, server_hostname=self._uri.host)

    def _request_upgrade(self, headers: dict[str, str]) -> None:
        request = self._protocol.connect()
        for name, value in headers.items():
            request.headers.pop(name, None)
            request.headers[name] = value
            if name.lower() == _SUBPROTOCOLS:  # none is offered unless the user names it
                self._protocol.available_subprotocols = [Subprotocol(p.strip()) for p in value.split(",")]
        self._protocol.send_request(request)
        self._flush()

    def _flush(self) -> None:
        self._transmit(b"".join(self._protocol.data_to_send()))

    def _transmit(self, data: bytes) -> None:
        """A failed write is no verdict: a close frame may be waiting to be read."""
        if self._socket is not None and data:
            with contextlib.suppress(OSError):
                self._socket.settimeout(self.endpoint.timeout)
                self._socket.sendall(data)

    def _read(self, connection: socket.socket) -> None:
        try:
            connection.setblocking(False)
            data = connection.recv(_READ_BYTES)
            if hasattr(socket, "TCP_QUICKACK"):  # firmware writes a frame's head and payload apart
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return
        except OSError as error:
            self._end(f"the connection broke ({error.strerror or error})")
            return
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if isinstance(event, Response):
                self.status = event.status_code
            elif isinstance(event, Frame):
                self._take(event)
        self._flush()
        if reason := self._reason_to_end(closed=not data):
            self._end(reason)

    def _take(self, frame: Frame) -> None:
        self.observer.judge("websocket.valid-frames", "", None)
        if frame.opcode not in DATA_OPCODES:
            self.observer.note("received", f"WebSocket {frame}")
            self.control_frames = [*self.control_frames[-MAX_CONTROL_FRAMES:], frame]
            return
        if frame.opcode is not Opcode.CONT:
            problem = "A message came in a binary frame." if frame.opcode is Opcode.BINARY else None
            self.observer.judge("websocket.text-frames", "binary frame", problem)
        self._fragments += frame.data
        if frame.fin:
            message, self._fragments = bytes(self._fragments), bytearray()
            self.deliver_if_ours(message)

    def _reason_to_end(self, *, closed: bool) -> str | None:
        protocol = self._protocol
        if protocol.handshake_exc and self.status not in (None, 101):
            return f"the WebSocket handshake got HTTP {self.status}"
        if protocol.handshake_exc:
            return f"the WebSocket handshake failed ({printable(str(protocol.handshake_exc), 120)})"
        if self.close_code is not None:
            return f"the device closed the WebSocket with code {self.close_code}"
        if closed:
            return "the connection closed"
        if isinstance(protocol.parser_exc, PayloadTooBig):
            return f"a message passed the tester's limit of {MAX_MESSAGE_BYTES >> 20} MiB"
        if protocol.parser_exc:
            problem = printable(str(protocol.parser_exc), 120)
            self.observer.judge("websocket.valid-frames", problem, f"A frame is not valid: {problem}.")
            return f"an invalid frame came ({problem})"
        return None

    def _end(self, reason: str) -> None:
        self.ended = reason
        self.drop()
        if self._leaving:
            return
        self.observer.note("received", f"({reason})")
        self.observer.request_health_check()
        if self.status == 101:
            for provocation in self.pairing.provocations():
                provocation.turned_down, self.spent = reason, True
        self._fail_pending()

    def _fail_pending(self) -> None:
        for delivery in self.pairing.pending():
            delivery.finished = True
            delivery.failure = None if delivery.turned_down else self.ended
            delivery.status = None if self.status == 101 else self.status

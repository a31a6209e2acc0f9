"""One connection that the device dialled. A thread reads it, so that its pings are answered at any time."""

import contextlib
import socket
import threading
from abc import ABC, abstractmethod
from collections import deque

from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.server import ServerProtocol

from hil.text import printable
from hil.wire import mqtt, xiaozhi
from hil.wire.jsonrpc import MAX_MESSAGE_BYTES

READ_BYTES = 65536
_MAX_UNREAD = 10_000


class Link(ABC):
    """Whole messages in both directions. `run` is the reading thread's; all else is for any thread."""

    def __init__(self, connection: socket.socket) -> None:
        self.ended: str | None = None  # why it is over
        self.said_goodbye = False  # it was ended on purpose
        self.is_ready = True  # false until a hello that is due has been answered
        self._socket = connection
        self._unread: deque[bytes] = deque()
        self._unread_bytes = 0
        self._changed = threading.Condition()
        self._writing = threading.Lock()

    @abstractmethod
    def send(self, message: bytes) -> None:
        """A failure ends the link."""

    @abstractmethod
    def _receive(self, data: bytes) -> None: ...

    def is_alive(self, timeout: float) -> bool:
        """True only if the device shows it. One that has restarted leaves its old connection silent."""
        return False

    def run(self) -> None:
        self._receive(b"")
        while self.ended is None:
            try:
                data = self._socket.recv(READ_BYTES)
                if hasattr(socket, "TCP_QUICKACK"):  # firmware writes a message's head and payload apart
                    self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            except TimeoutError:
                continue
            except OSError as error:
                return self.end(f"the connection broke ({error.strerror or error})")
            if not data:
                return self.end("the connection closed")
            self._receive(data)
        return None

    def read(self, timeout: float) -> list[bytes]:
        """All that has come. Waits only if there is nothing, and more may come."""
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self.ended, timeout)
            messages, self._unread, self._unread_bytes = list(self._unread), deque(), 0
        return messages

    def end(self, reason: str) -> None:
        with self._changed:
            self.ended = self.ended or reason
            self._changed.notify_all()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _keep(self, message: bytes) -> None:
        with self._changed:
            self._unread.append(message)
            self._unread_bytes += len(message)
            while self._unread_bytes > 2 * MAX_MESSAGE_BYTES or len(self._unread) > _MAX_UNREAD:
                self._unread_bytes -= len(self._unread.popleft())
            self._changed.notify_all()

    def _write(self, data: bytes) -> None:
        if not data:
            return
        with self._writing:
            try:
                self._socket.sendall(data)
            except TimeoutError:
                self.end("the device stopped reading")
            except OSError:
                pass  # the reader finds out why, and a goodbye may be waiting for it


class WebSocketLink(Link):
    """A WebSocket on which the tester is the server. With `has_audio`, binary messages are dropped."""

    def __init__(self, connection: socket.socket, protocol: ServerProtocol, *, has_audio: bool) -> None:
        super().__init__(connection)
        self.is_ready = not has_audio
        self._protocol, self._has_audio = protocol, has_audio
        self._fragments, self._is_text = bytearray(), True
        self._pongs = 0

    def send(self, message: bytes) -> None:
        self._write(Frame(Opcode.TEXT, message).serialize(mask=False))

    def is_alive(self, timeout: float) -> bool:
        before = self._pongs
        self._write(Frame(Opcode.PING, b"").serialize(mask=False))
        with self._changed:
            self._changed.wait_for(lambda: self._pongs > before or self.ended, timeout)
        return self._pongs > before and not self.ended

    def _receive(self, data: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        for frame in protocol.events_received():
            assert isinstance(frame, Frame)
            self._take(frame)
        self._write(b"".join(protocol.data_to_send()))
        if protocol.close_rcvd:
            self.said_goodbye = True
            self.end(f"the device closed the WebSocket with code {protocol.close_rcvd.code}")
        elif protocol.parser_exc:
            self.said_goodbye = True  # we hang up, so its next dial is no sign of a restart
            self.end(f"an invalid frame came ({printable(str(protocol.parser_exc), 120)})")

    def _take(self, frame: Frame) -> None:
        if frame.opcode is Opcode.PONG:
            with self._changed:
                self._pongs += 1
                self._changed.notify_all()
        if frame.opcode not in DATA_OPCODES:
            return
        if frame.opcode is not Opcode.CONT:
            self._is_text = frame.opcode is Opcode.TEXT
        self._fragments += frame.data
        if not frame.fin:
            return
        message, self._fragments = bytes(self._fragments), bytearray()
        if self._has_audio and self._is_text and xiaozhi.is_hello(message):
            self.send(xiaozhi.HELLO)
            self.is_ready = True
        elif self._is_text or not self._has_audio:
            self._keep(message)


class MqttLink(Link):
    """The broker's end. It publishes to its one client whether or not that has subscribed."""

    def __init__(self, connection: socket.socket, unread: bytearray) -> None:
        super().__init__(connection)
        self._buffer = unread

    def send(self, message: bytes) -> None:
        self._write(mqtt.publish(xiaozhi.TOPIC.encode(), message))

    def _receive(self, data: bytes) -> None:
        self._buffer += data
        try:
            while packet := mqtt.take_packet(self._buffer):
                self._write(mqtt.acknowledgement(packet))
                if packet.kind == mqtt.PUBLISH:
                    self._keep(mqtt.message_of(packet))
                elif packet.kind == mqtt.DISCONNECT:
                    self.said_goodbye = True
                    self.end("the device disconnected")
        except mqtt.MqttError as error:
            self.said_goodbye = True  # we hang up, so its next dial is no sign of a restart
            self.end(str(error))

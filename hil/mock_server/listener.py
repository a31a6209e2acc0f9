"""TCP and HTTP requests. Replies are written as raw bytes, so that they can be anything."""

import contextlib
import select
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import h11

MAX_CONNECTIONS = 64  # then the oldest is closed: a board that is reset leaves its own half open
MAX_BODY_BYTES = 2**20
_IDLE_S = 600.0
_WRITE_S = 30.0


@dataclass
class Request:
    """An HTTP request from the client."""

    verb: str = ""
    target: str = ""
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    body: bytes = b""
    problem: str | None = None  # why it is not HTTP


class Peer:
    """One connection from the device. Nothing here raises because the device went away."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.closed = False
        self._unread = b""

    def read(self) -> Request | None:
        parser, request = h11.Connection(h11.SERVER), Request()
        if self._unread:
            parser.receive_data(self._unread)
        try:
            self.socket.settimeout(_IDLE_S)
            while len(request.body) <= MAX_BODY_BYTES:
                event = parser.next_event()
                if event is h11.NEED_DATA:
                    if parser.they_are_waiting_for_100_continue:
                        self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                    if not (data := self.socket.recv(65536)):
                        break
                    parser.receive_data(data)
                elif isinstance(event, h11.Request):
                    request.verb, request.target = event.method.decode(), event.target.decode("latin-1")
                    for name, value in ((n.decode(), v.decode("latin-1")) for n, v in event.headers):
                        earlier = request.headers.get(name)
                        request.headers[name] = value if earlier is None else f"{earlier}, {value}"
                elif isinstance(event, h11.Data):
                    request.body += event.data
                else:
                    self._unread = parser.trailing_data[0].lstrip(b"\r\n")
                    return request
        except h11.RemoteProtocolError as error:
            request.problem = str(error)
            return request
        except OSError:
            pass
        return None

    def write(self, data: bytes) -> None:
        try:
            self.socket.settimeout(_WRITE_S)
            self.socket.sendall(data)
        except OSError:
            self.close()

    def has_left(self) -> bool:
        try:
            return bool(select.select([self.socket], [], [], 0)[0]) and not self.socket.recv(
                1, socket.MSG_PEEK
            )
        except (OSError, ValueError):
            return True

    def close(self) -> None:
        self.closed = True
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def abort(self) -> None:
        """Ends the connection with a TCP reset."""
        self.closed = True
        with contextlib.suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def splice(self, address: tuple[str, int]) -> None:
        """Passes bytes to and from another server until either side leaves."""
        with contextlib.suppress(OSError), socket.create_connection(address, _WRITE_S) as other:
            while ready := select.select([self.socket, other], [], [], _IDLE_S)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                (self.socket if ready[0] is other else other).sendall(data)


class Listener:
    """Runs `serve` for each connection to one address, on a thread of its own."""

    def __init__(self, host: str, port: int, serve: Callable[[Peer], None]) -> None:
        self._socket = socket.create_server((host, port))
        self._socket.settimeout(1)
        self.port: int = self._socket.getsockname()[1]
        self._serve = serve
        self._peers: deque[Peer] = deque()
        self._closed = False
        threading.Thread(target=self._accept, name="hil-host", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # frees the port now, though a thread waits on it
        self._socket.close()
        for peer in list(self._peers):
            peer.close()

    def _accept(self) -> None:
        while not self._closed:
            with contextlib.suppress(OSError):
                peer = Peer(self._socket.accept()[0])
                self._peers = deque(each for each in (*self._peers, peer) if not each.closed)
                if len(self._peers) > MAX_CONNECTIONS:
                    self._peers.popleft().close()
                threading.Thread(target=self._run, args=[peer], name="hil-host-peer", daemon=True).start()

    def _run(self, peer: Peer) -> None:
        with peer.socket:
            try:
                self._serve(peer)
            finally:
                peer.closed = True

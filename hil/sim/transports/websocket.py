"""MCP over WebSocket, on a port of its own."""

import asyncio
import socket
from collections.abc import Callable
from typing import cast

from multidict import CIMultiDict
from websockets import http11
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from hil.sim.engine.core import Engine
from hil.sim.http.messages import Refusal, Request
from hil.sim.transports.peer import MAX_MESSAGE_BYTES, Peer

WEBSOCKET_PATH = "/mcp"
LINGER_SECONDS = 1.0


class WebSocketServer:
    """What a fault may want to change is a method here, not of a connection."""

    def __init__(self, engine: Engine, admit: Callable[[Request], None]) -> None:
        self.max_clients = 4
        self.max_message = MAX_MESSAGE_BYTES
        self.clients: list[Client] = []
        self.engine = engine
        self.admit = admit
        self._server: asyncio.Server | None = None

    async def listen(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: Client(self), sock=listener.dup())

    def stop(self) -> None:
        if self._server:
            self._server.close()
        for client in list(self.clients):
            client.transport.abort()

    def sockets(self) -> list[socket.socket]:
        return [client.transport.get_extra_info("socket") for client in self.clients]

    def receive(self, client: "Client", data: bytes) -> None:
        client.protocol.receive_data(data)
        for event in client.protocol.events_received():
            if isinstance(event, http11.Request):
                client.protocol.send_response(self.handshake(client, event))
            elif isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self.take_frame(client, event)
        client.flush()

    def handshake(self, client: "Client", request: http11.Request) -> http11.Response:
        try:
            self.admit(Request("GET", request.path, CIMultiDict(request.headers.raw_items())))
            if request.path.partition("?")[0] != WEBSOCKET_PATH:
                raise Refusal(404, f"MCP is served at {WEBSOCKET_PATH}")
            self.make_room()
        except Refusal as refusal:
            return client.protocol.reject(refusal.response.status, str(refusal))
        client.peer = Peer(self.engine, lambda data: self.send(client, data))
        return client.protocol.accept(request)

    def make_room(self) -> None:
        if sum(client.protocol.state is State.OPEN for client in self.clients) >= self.max_clients:
            raise Refusal(503, f"All {self.max_clients} connections are in use")

    def take_frame(self, client: "Client", frame: Frame) -> None:
        if frame.opcode is not Opcode.CONT:
            client.is_text = frame.opcode is Opcode.TEXT
        client.fragments += frame.data
        if frame.fin:
            message, client.fragments = bytes(client.fragments), bytearray()
            self.take_message(client, message)

    def take_message(self, client: "Client", message: bytes) -> None:
        if client.is_text and not self.is_utf8(message):
            client.protocol.fail(CloseCode.INVALID_DATA, "Text must be UTF-8")
        elif client.peer:
            client.peer.take(message)

    def is_utf8(self, message: bytes) -> bool:
        return message.decode(errors="ignore").encode() == message

    def send(self, client: "Client", message: bytes) -> None:
        if client.protocol.state is State.OPEN:
            client.protocol.send_text(message)
            client.flush()

    def transmit(self, client: "Client", data: bytes) -> None:
        """`data` is the handshake response or one frame."""
        client.transport.write(data)

    def release(self, client: "Client") -> None:
        self.clients.remove(client)
        if client.peer:
            client.peer.close()


class Client(asyncio.Protocol):
    """One WebSocket connection."""

    def __init__(self, server: WebSocketServer) -> None:
        self.protocol = ServerProtocol(max_size=server.max_message)
        self.peer: Peer | None = None
        self.fragments = bytearray()
        self.is_text = True
        self._server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.clients.append(self)

    def data_received(self, data: bytes) -> None:
        self._server.receive(self, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.release(self)

    def flush(self) -> None:
        for data in self.protocol.data_to_send():
            if self.transport.is_closing():
                return
            if data:
                self._server.transmit(self, data)
            else:
                # Closing with input unread would reset the connection, and lose the close frame.
                self.transport.write_eof()
                asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.close)

"""Firmware that dials its back end: with a bare WebSocket, or in one of xiaozhi's two ways."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from hil.sim.engine.core import Engine
from hil.sim.transports.peer import MAX_MESSAGE_BYTES, Peer

REDIAL_SECONDS = 0.2
_CONNECT, _PUBLISH = 0x10, 0x30
_PAYLOAD = b'"payload":'

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Dialler:
    """What a fault may want to change is a method here. The button presses itself."""

    def __init__(self, engine: Engine, mac: str, restart: Callable[[], None]) -> None:
        self.writer: asyncio.StreamWriter | None = None
        self._engine, self._mac, self._restart = engine, mac, restart
        self._wraps = False

    async def run(self, way: str, url: str) -> None:
        self._wraps, told = way != "websocket", {"websocket": {"url": url}}
        has_asked = not self._wraps
        while True:
            with contextlib.suppress(OSError, EOFError, ValueError):
                if not has_asked:
                    told, has_asked = await self._check_ota(url), True
                if "mqtt" in told:
                    await self._mqtt(told["mqtt"])
                else:
                    await self._websocket(told["websocket"])
            self.stop()
            await asyncio.sleep(REDIAL_SECONDS)

    def stop(self) -> None:
        if self.writer:
            self.writer.transport.abort()
        self.writer = None

    def wrap(self, message: bytes) -> bytes:
        return b'{"session_id":"","type":"mcp","payload":%b}' % message if self._wraps else message

    def _take(self, peer: Peer, data: bytes) -> None:
        if not self._wraps:
            return peer.take(data)
        with contextlib.suppress(ValueError, RecursionError):
            envelope = json.loads(data)
            if envelope.get("type") == "system" and envelope.get("command") == "reboot":
                self._restart()
            elif envelope.get("type") == "mcp" and len(data) > MAX_MESSAGE_BYTES:
                peer.refuse_as_too_long()
            elif envelope.get("type") == "mcp":
                peer.take(data.partition(_PAYLOAD)[2][:-1])  # as it was written, repeated keys and all
        return None

    async def _open(self, url: str) -> Streams:
        parts = urlsplit(url)
        reader, self.writer = await asyncio.open_connection(parts.hostname, parts.port or 80)
        return reader, self.writer

    async def _check_ota(self, url: str) -> Any:
        (reader, writer), parts = await self._open(url), urlsplit(url)
        head = f"POST {parts.path or '/'} HTTP/1.1\r\nHost: {parts.netloc}\r\nDevice-Id: {self._mac}\r\n"
        writer.write(f"{head}Content-Length: 2\r\n\r\n{{}}".encode())
        response = await reader.read()
        self.stop()
        if not response.startswith(b"HTTP/1.1 200"):
            raise ConnectionRefusedError
        return json.loads(response.partition(b"\r\n\r\n")[2])

    async def _mqtt(self, told: dict[str, str]) -> None:
        reader, writer = await self._open(f"mqtt://{told['endpoint']}")
        login = b"".join(_string(told[key]) for key in ("client_id", "username", "password"))
        writer.write(_packet(_CONNECT, _string("MQTT") + b"\x04\xc2\x00\xf0" + login))
        topic = _string(told["publish_topic"])
        peer = Peer(self._engine, lambda message: writer.write(_packet(_PUBLISH, topic + self.wrap(message))))
        with contextlib.closing(peer):
            while True:
                kind, length, shift, more = (await reader.readexactly(1))[0], 0, 0, 1
                while more:
                    more, digit = divmod((await reader.readexactly(1))[0], 128)
                    length, shift = length + (digit << shift), shift + 7
                body = await reader.readexactly(length)
                if kind == _PUBLISH:
                    self._take(peer, body[2 + int.from_bytes(body[:2]) :])

    async def _websocket(self, told: dict[str, str]) -> None:
        reader, writer = await self._open(told["url"])
        offered = None if self._wraps else [Subprotocol("arduino")]
        protocol = ClientProtocol(parse_uri(told["url"]), subprotocols=offered, max_size=None)
        request = protocol.connect()
        if self._wraps:
            request.headers.update({"Device-Id": self._mac, "Authorization": f"Bearer {told['token']}"})
        protocol.send_request(request)

        def flush() -> None:
            writer.write(b"".join(protocol.data_to_send()))

        def send(message: bytes) -> None:
            writer.write(Frame(Opcode.TEXT, message).serialize(mask=True))

        flush()
        with contextlib.closing(Peer(self._engine, lambda message: send(self.wrap(message)))) as peer:
            while data := await reader.read(65536):
                protocol.receive_data(data)
                for event in protocol.events_received():
                    if isinstance(event, Response) and self._wraps:
                        send(b'{"type":"hello","version":1,"transport":"websocket","features":{"mcp":true}}')
                        writer.write(Frame(Opcode.BINARY, b"audio").serialize(mask=True))
                    elif isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                        if len(event.data) > MAX_MESSAGE_BYTES:
                            peer.refuse_as_too_long()
                        else:
                            self._take(peer, bytes(event.data))
                flush()


def _string(text: str) -> bytes:
    return len(data := text.encode()).to_bytes(2) + data


def _packet(first: int, body: bytes) -> bytes:
    digits = [len(body) >> shift & 127 for shift in range(0, max(len(body).bit_length(), 1), 7)]
    return bytes([first, *(digit | 128 for digit in digits[:-1]), digits[-1]]) + body

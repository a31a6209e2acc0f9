"""An HTTP/1.1 server with the few sockets of a microcontroller."""

import asyncio
import contextlib
import logging
import socket
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict

from hil.sim.http.messages import Refusal, Request, Response

_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

# aiohttp logs a traceback for each malformed request, and those are routine here.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class WebServer:
    """The simulated HTTP server."""

    def __init__(self, respond: Callable[[Request], Awaitable[Response]]) -> None:
        self.max_sockets = 7
        self.max_body = 65535
        self.read_timeout = 3.0
        self.connections: set[Connection] = set()
        self._respond = respond
        self._listener: socket.socket | None = None
        self._opening: set[asyncio.Task[object]] = set()

    async def listen(self, listener: socket.socket) -> None:
        self._server = web.Server(self._handle, handler_cancellation=True)
        self._listener = listener
        listener.listen(128)
        self._watch_listener()

    def stop(self) -> None:
        if self._listener:
            asyncio.get_running_loop().remove_reader(self._listener)
        self._listener = None
        for connection in list(self.connections):
            connection.drop()

    def sockets(self) -> list[socket.socket]:
        return [connection.socket for connection in self.connections]

    def release(self, connection: "Connection") -> None:
        self.connections.discard(connection)
        self._watch_listener()

    def answered(self, connection: "Connection") -> None:
        connection.answering = False

    def _watch_listener(self) -> None:
        """At the limit nothing is accepted, so the next client waits in the backlog."""
        if self._listener is None:
            return
        loop = asyncio.get_running_loop()
        if len(self.connections) < self.max_sockets:
            loop.add_reader(self._listener, self._accept, self._listener)
        else:
            loop.remove_reader(self._listener)

    def _accept(self, listener: socket.socket) -> None:
        try:
            accepted, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        connection = Connection(self, self._server, accepted)
        self.connections.add(connection)
        self._watch_listener()
        loop = asyncio.get_running_loop()
        opening = loop.create_task(loop.connect_accepted_socket(lambda: connection, accepted))
        self._opening.add(opening)
        opening.add_done_callback(self._opening.discard)

    async def _handle(self, raw: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, raw.protocol)
        try:
            try:
                request = Request(raw.method, raw.path, CIMultiDict(raw.headers), query=raw.query_string)
                request.body = await self.read_body(raw)
                request.received_at = connection.received_at
            except Refusal as refusal:
                refusal.response.headers["Connection"] = "close"
                return await _write(raw, refusal.response)
            finally:
                connection.stop_waiting()
            return await _write(raw, await self._respond_or_report(request))
        finally:
            self.answered(connection)

    async def _respond_or_report(self, request: Request) -> Response:
        try:
            return await self._respond(request)
        except Refusal as refusal:
            return refusal.response
        except Exception:
            traceback.print_exc()
            return Response(500)

    async def read_body(self, raw: web.BaseRequest) -> bytes:
        too_large = Refusal(413, f"A body holds at most {self.max_body} bytes")
        if (raw.content_length or 0) > self.max_body:
            raise too_large
        if raw.headers.get("Expect", "").lower() == "100-continue" and raw.transport:
            raw.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        try:
            async with asyncio.timeout(self.read_timeout):
                async for part in raw.content.iter_any():
                    body += part
                    if len(body) > self.max_body:
                        raise too_large
        except TimeoutError:
            raise Refusal(408, "The body did not arrive in time") from None
        except (HttpProcessingError, web.RequestPayloadError):
            raise Refusal(400, "The body is not framed as its headers say") from None
        return bytes(body)


class Connection(web.RequestHandler):
    """One socket. It is closed when a request, once begun, does not arrive in time."""

    def __init__(self, owner: WebServer, server: web.Server, accepted: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, logger=_SILENT, access_log=_SILENT, auto_decompress=False)
        self.socket = accepted
        self.answering = False
        self.was_reset = False
        self.received_at = time.perf_counter()
        self._owner = owner
        self._dropped = False
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self._dropped:
            self.drop()

    def data_received(self, data: bytes) -> None:
        self.received_at = time.perf_counter()
        if data and not self.answering and not self._deadline:
            self._deadline = asyncio.get_running_loop().call_later(self._owner.read_timeout, self._time_out)
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.was_reset = isinstance(exc, ConnectionError)
        self.stop_waiting()
        self._owner.release(self)

    def stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None
        self.answering = True

    def drop(self) -> None:
        self._dropped = True
        if self.transport:
            self.transport.abort()

    def _time_out(self) -> None:
        if self.transport:
            self.transport.write(_TIMED_OUT)
            self.transport.close()


class _Written(web.StreamResponse):
    """A response whose bytes are already on their way."""

    async def prepare(self, request: web.BaseRequest) -> None:
        self._keep_alive = request.keep_alive and self.headers.get("Connection") != "close"

    async def write_eof(self, data: bytes = b"") -> None:
        pass


async def _write(raw: web.BaseRequest, response: Response) -> web.StreamResponse:
    if response.verbatim is not None and raw.transport:
        raw.transport.write(response.verbatim)
        return _Written(headers=response.headers)
    if response.chunks is None:
        whole = web.Response(status=response.status, headers=response.headers, body=response.body or None)
        if response.headers.get("Connection") == "close":
            whole.force_close()
        return whole
    stream = web.StreamResponse(status=response.status, headers=response.headers)
    async with contextlib.aclosing(response.chunks) as chunks:
        with contextlib.suppress(ConnectionError):
            await stream.prepare(raw)
            async for chunk in chunks:
                await stream.write(chunk)
    return stream

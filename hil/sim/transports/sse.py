"""HTTP with SSE, from 2024-11-05."""

import contextlib
import secrets
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from urllib.parse import parse_qs

from hil.sim.engine.core import Engine
from hil.sim.http.messages import EVENT_STREAM, Refusal, Request, Response
from hil.sim.http.streams import Event, Stream
from hil.sim.transports.peer import Peer

SSE_PATH = "/mcp_server_sse"


@dataclass
class SseClient:
    """One client and its event stream."""

    peer: Peer
    stream: Stream


class LegacySse:
    """Serves HTTP with SSE."""

    def __init__(self, engine: Engine, admit: Callable[[Request], None], heartbeat: float) -> None:
        self.max_clients = 4
        self.clients: dict[str, SseClient] = {}
        self.admit = admit
        self._engine = engine
        self._heartbeat = heartbeat

    async def respond(self, request: Request) -> Response:
        self.admit(request)
        if request.method == "GET":
            return self._open()
        if request.method != "POST":
            raise Refusal(405, "Method not allowed", {"Allow": "GET, POST"})
        self.find(parse_qs(request.query).get("sessionId", [""])[0]).peer.take(request.body)
        return Response(202)

    def find(self, session_id: str) -> SseClient:
        if session_id not in self.clients:
            raise Refusal(404 if session_id else 400, "sessionId must name an open stream")
        return self.clients[session_id]

    def endpoint_event(self, session_id: str) -> Event:
        return Event(f"{SSE_PATH}?sessionId={session_id}".encode(), name="endpoint")

    def emit(self, stream: Stream, data: bytes) -> None:
        stream.add(data)

    def frame(self, event: Event) -> bytes:
        return Event(event.data, name=event.name, comment=event.comment).encode()

    def release(self, session_id: str) -> None:
        self.clients.pop(session_id).peer.close()

    def _open(self) -> Response:
        if len(self.clients) >= self.max_clients:
            raise Refusal(503, f"All {self.max_clients} streams are in use")
        response = Response(200, chunks=self._serve_stream())
        response.headers.update({"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache"})
        return response

    async def _serve_stream(self) -> AsyncGenerator[bytes, None]:
        session_id, stream = secrets.token_hex(16), Stream(0, standalone=True)
        self.clients[session_id] = SseClient(Peer(self._engine, lambda data: self.emit(stream, data)), stream)
        try:
            yield self.frame(self.endpoint_event(session_id))
            async with contextlib.aclosing(stream.read(0, self._heartbeat)) as events:
                async for event in events:
                    yield self.frame(event)
        finally:
            self.release(session_id)

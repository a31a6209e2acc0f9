"""The Streamable HTTP endpoint."""

import contextlib
import re
from collections.abc import AsyncGenerator
from typing import Any

from hil.sim.config import Variant
from hil.sim.engine import jsonrpc
from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import RpcError
from hil.sim.http.auth import Auth
from hil.sim.http.exchange import Exchange
from hil.sim.http.messages import EVENT_STREAM, JSON, Refusal, Request, Response, content
from hil.sim.http.sessions import HttpSession, Sessions
from hil.sim.http.stateless import StatelessHttp
from hil.sim.http.streams import Event, Stream

ENDPOINT = "/mcp_server"
SESSION_HEADER = "MCP-Session-Id"
_OWN_HOST = r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?"


class StreamableHttp:
    """Serves Streamable HTTP."""

    def __init__(self, engine: Engine, sessions: Sessions, auth: Auth, variant: Variant) -> None:
        self.heartbeat = variant.heartbeat
        self.methods = ["GET", "POST", "DELETE"] if variant.offers_get_stream else ["POST", "DELETE"]
        self.stateless = StatelessHttp(engine, self._streamed)
        self._engine = engine
        self._sessions = sessions
        self._auth = auth

    async def respond(self, request: Request) -> Response:
        try:
            return await self._route(request)
        except Refusal as refusal:
            return refusal.response

    def host_allowed(self, host: str) -> bool:
        return re.fullmatch(_OWN_HOST, host.lower()) is not None

    def origin_allowed(self, origin: str) -> bool:
        return re.fullmatch(f"https?://{_OWN_HOST}", origin.lower()) is not None

    def version_allowed(self, version: str) -> bool:
        return version in self._engine.revisions

    def accepts(self, request: Request, media_type: str) -> bool:
        offered = ",".join(request.headers.getall("Accept", ["*/*"])).split(",")
        return bool({media_type, media_type.split("/")[0] + "/*", "*/*"} & set(map(_media_type, offered)))

    def frame(self, event: Event, stream: Stream) -> bytes:
        return event.encode()

    async def _route(self, request: Request) -> Response:
        headers = request.headers
        if "Host" not in headers:
            raise Refusal(400, "The Host header is missing")
        if not all(map(self.origin_allowed, headers.getall("Origin", []))):
            raise Refusal(403, "This Origin is not allowed")
        if not self.host_allowed(headers["Host"]):
            raise Refusal(403, "This Host is not the device")
        if request.method == "GET" and (document := self._auth.document(request.path)) is not None:
            return content(200, JSON, jsonrpc.encode(document))
        if request.path != ENDPOINT:
            raise Refusal(404, f"MCP is served at {ENDPOINT}")
        subject = self._auth.authenticate(request)
        stateless = self.stateless.claims(request)
        if request.method not in (methods := ["POST"] if stateless else self.methods):
            raise Refusal(405, "Method not allowed", {"Allow": ", ".join(methods)})
        if stateless:
            self._check_media_types(request)
            return await self.stateless.post(request, subject)
        negotiates = SESSION_HEADER not in headers and b'"initialize"' in request.body
        if not negotiates and not all(map(self.version_allowed, headers.getall("MCP-Protocol-Version", []))):
            raise Refusal(400, f"MCP-Protocol-Version must be one of {', '.join(self._engine.revisions)}")
        if request.method == "POST":
            return await self._post(request, subject)
        owner = self._sessions.find(headers.get(SESSION_HEADER), subject)
        if request.method == "GET":
            return self._get(request, owner)
        self._sessions.end(owner)
        return Response(200)

    def _check_media_types(self, request: Request) -> None:
        if not (self.accepts(request, JSON) and self.accepts(request, EVENT_STREAM)):
            raise Refusal(406, f"Accept must list {JSON} and {EVENT_STREAM}")
        if _media_type(request.headers.get("Content-Type", "")) != JSON:
            raise Refusal(415, f"Content-Type must be {JSON}")

    async def _post(self, request: Request, subject: str | None) -> Response:
        self._check_media_types(request)
        session_id = request.headers.get(SESSION_HEADER)
        owner = None if session_id is None else self._sessions.find(session_id, subject)
        try:
            payload = self._engine.parse(request.body)
        except RpcError as error:
            return self._plain(self._engine.outgoing(error.response(), owner.session if owner else None))
        if owner or not (isinstance(payload, dict) and payload.get("method") == "initialize"):
            return await self._exchange(payload, owner or self._sessions.find(None, subject))
        owner = self._sessions.create(subject)
        response = await self._exchange(payload, owner)
        if owner.session.negotiated or response.chunks:
            response.headers[SESSION_HEADER] = owner.id
        else:
            self._sessions.end(owner)
        return response

    async def _exchange(self, payload: Any, owner: HttpSession) -> Response:
        exchange = Exchange(self._engine, owner.session, lambda: owner.new_stream(standalone=False))
        self._engine.spawn(exchange.run(payload))  # Its own job, since a lost connection cancels nothing.
        await exchange.decided.wait()
        return self._streamed(exchange.stream, 0) if exchange.stream else self._plain(exchange.replies)

    def _get(self, request: Request, owner: HttpSession) -> Response:
        if not self.accepts(request, EVENT_STREAM):
            raise Refusal(406, f"Accept must list {EVENT_STREAM}")
        resumed = self._sessions.resume_point(owner, request.headers.get("Last-Event-ID", ""))
        return self._streamed(*(resumed or (owner.new_stream(standalone=True), 0)))

    def _plain(self, replies: list[Any]) -> Response:
        if not replies:
            return Response(202)
        reply = replies[0]
        unreadable = isinstance(reply, dict) and "error" in reply and reply.get("id") is None
        return content(400 if unreadable else 200, JSON, self._engine.encode(reply))

    def _streamed(self, stream: Stream, after: int) -> Response:
        async def chunks() -> AsyncGenerator[bytes, None]:
            async with contextlib.aclosing(stream.read(after, self.heartbeat)) as events:
                async for event in events:
                    yield self.frame(event, stream)

        response = Response(200, chunks=chunks())
        response.headers.update({"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache"})
        return response


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()

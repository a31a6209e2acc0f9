"""Streamable HTTP in 2026-07-28: no sessions, no GET, and a request ends with its connection."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Any

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, RpcError, is_id
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import Session
from hil.sim.engine.stateless import MISSING_CAPABILITY, UNSUPPORTED_VERSION, VERSION
from hil.sim.http.exchange import Exchange
from hil.sim.http.mcp_headers import McpHeaders
from hil.sim.http.messages import JSON, Request, Response, content
from hil.sim.http.streams import Stream

_STATUSES = {METHOD_NOT_FOUND: 404, INVALID_REQUEST: 400, MISSING_CAPABILITY: 400, UNSUPPORTED_VERSION: 400}


class Post(Exchange):
    """It is its own session. Only a notification makes it a stream, so that an error can have its status."""

    def __init__(self, engine: Engine, subject: str | None) -> None:
        super().__init__(
            engine, Session(self, JUL_2026, subject=subject), lambda: Stream(None, standalone=False)
        )

    def expect_delay(self) -> None:
        pass

    def cancel(self) -> None:
        for job in self.session.in_flight.values():
            job.cancel()


class StatelessHttp:
    """Serves the POSTs of 2026-07-28."""

    def __init__(self, engine: Engine, streamed: Callable[[Stream, int], Response]) -> None:
        self.mirrors = McpHeaders(lambda tool: engine.mirrored.get(tool, {}))
        self._engine = engine
        self._streamed = streamed

    def claims(self, request: Request) -> bool:
        """Whether the request is of this revision. One that is not belongs to a session."""
        stateless, headers = self._engine.stateless, request.headers
        in_body = "MCP-Session-Id" not in headers and VERSION.encode() in request.body
        return stateless.spoken and (
            stateless.alone or headers.get("MCP-Protocol-Version") == JUL_2026 or in_body
        )

    def status(self, reply: Any) -> int:
        error = reply.get("error") if isinstance(reply, dict) else None
        return _STATUSES.get(error.get("code", 0), 200) if isinstance(error, dict) else 200

    async def post(self, request: Request, subject: str | None) -> Response:
        payload: Any = None
        try:
            payload = self._engine.parse(request.body)
            self._check(request, payload)
        except RpcError as error:
            readable = isinstance(payload, dict) and is_id(payload.get("id"))
            return self._plain(
                self._engine.outgoing(error.response(payload["id"] if readable else None), None), 400
            )
        post = Post(self._engine, subject)
        self._engine.spawn(post.run(payload))
        try:
            await post.decided.wait()
        except asyncio.CancelledError:
            post.cancel()
            raise
        return await self._stream(post, post.stream) if post.stream else self._plain(post.replies)

    def _check(self, request: Request, payload: Any) -> None:
        """The engine refuses what is no request."""
        if isinstance(payload, dict) and is_id(payload.get("id")) and isinstance(payload.get("method"), str):
            self._engine.stateless.check_opening(payload["method"])
            self._engine.stateless.check_meta(payload.get("params"))
            self.mirrors.check(request, payload)

    def _plain(self, replies: list[Any], status: int | None = None) -> Response:
        if not replies:
            return Response(202)
        return content(status or self.status(replies[0]), JSON, self._engine.encode(replies[0]))

    async def _stream(self, post: Post, stream: Stream) -> Response:
        response = self._streamed(stream, 0)
        response.headers["X-Accel-Buffering"] = "no"

        async def until_left(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
            try:
                yield b""
                async with contextlib.aclosing(chunks):
                    async for chunk in chunks:
                        yield chunk
            finally:
                post.cancel()

        assert response.chunks is not None
        response.chunks = until_left(response.chunks)
        await anext(response.chunks)  # A generator that never started would not clean up.
        return response

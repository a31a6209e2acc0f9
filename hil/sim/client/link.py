"""The client's side of Streamable HTTP, for one server at a time."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from hil.sim.client.events import EventReader
from hil.sim.engine.jsonrpc import Json

MAX_REPLY_BYTES = 128 * 1024
_ACCEPT = {"POST": "application/json, text/event-stream", "GET": "text/event-stream", "DELETE": "*/*"}


class Lost(Exception):
    """A request got no reply."""


class SessionEnded(Lost):
    """The server no longer knows the session."""


class Link:
    """A connection to one Streamable HTTP server."""

    def __init__(self) -> None:
        self.url = self.token = ""
        self.timeout = 0.0
        self.session_id: str | None = None
        self.revision: str | None = None
        self._last_id = 0

    @contextlib.asynccontextmanager
    async def open(self, url: str, timeout: float, token: str) -> AsyncIterator[None]:
        self.url, self.timeout, self.token = url, timeout, token
        self.forget_session()
        async with aiohttp.ClientSession() as self._http:
            yield

    def forget_session(self) -> None:
        self.session_id = self.revision = None

    def new_id(self) -> object:
        self._last_id += 1
        return self._last_id

    def headers(self, verb: str) -> dict[str, str]:
        headers = {
            "Accept": _ACCEPT[verb],
            "Content-Type": "application/json" if verb == "POST" else None,
            "Mcp-Session-Id": self.session_id,
            "MCP-Protocol-Version": self.revision,
            "Authorization": self.token and f"Bearer {self.token}",
        }
        return {name: value for name, value in headers.items() if value}

    def target(self) -> str:
        return self.url

    def encode(self, message: Json) -> bytes:
        return json.dumps({"jsonrpc": "2.0", **message}).encode()

    async def request(self, method: str, params: Json) -> Json:
        """The response, which has a result or an error."""
        request = {"id": self.new_id(), "method": method, "params": params}
        try:
            async with asyncio.timeout(self.patience()):
                return await self._await_response(request)
        except TimeoutError:
            if method != "initialize":
                await self.cancel(request["id"])
            raise Lost("timeout") from None

    def patience(self) -> float:
        return self.timeout

    async def cancel(self, request_id: object) -> None:
        await self.tell({"method": "notifications/cancelled", "params": {"requestId": request_id}})

    async def tell(self, message: Json) -> None:
        """Sends a notification or a response."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout), self._exchange("POST", message):
                pass

    async def listen(self) -> None:
        """Serves the stream on which the server may speak first, if it has one."""
        with contextlib.suppress(Lost):
            async with self._exchange("GET") as answer:
                await self.read_stream(answer, EventReader(), None)

    async def end_session(self) -> None:
        with contextlib.suppress(Lost, TimeoutError):
            if self.session_id:
                async with asyncio.timeout(self.timeout), self._exchange("DELETE"):
                    pass

    async def read_json(self, answer: aiohttp.ClientResponse, request: Json) -> Json | None:
        return await self.take(b"".join([chunk async for chunk in self.chunks(answer)]), request)

    async def read_stream(
        self, answer: aiohttp.ClientResponse, reader: EventReader, request: Json | None
    ) -> Json | None:
        with contextlib.suppress(aiohttp.ClientError):  # a broken stream may be resumed
            async for chunk in self.chunks(answer):
                for data in reader.feed(chunk):
                    if response := await self.take(data, request):
                        return response
        return None

    async def chunks(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        async for chunk in answer.content.iter_any():
            if answer.content.total_bytes > MAX_REPLY_BYTES:
                raise Lost("too large")
            yield chunk

    async def resume(self, reader: EventReader, request: Json) -> Json | None:
        await asyncio.sleep(reader.retry_ms / 1000)
        async with self._exchange("GET", extra={"Last-Event-ID": reader.last_id or ""}) as answer:
            return await self.read_stream(answer, EventReader(), request)

    def parse(self, data: bytes) -> list[Any]:
        try:
            payload = json.loads(data)
        except (ValueError, RecursionError):
            return []
        return payload if isinstance(payload, list) else [payload]

    async def take(self, data: bytes, request: Json | None) -> Json | None:
        """Acts on what came, and returns the response to `request` if that was in it."""
        response = None
        for message in self.parse(data):
            if isinstance(message, dict) and "method" in message:
                if reply := self.answer(message):
                    await self.tell(reply)
            elif isinstance(message, dict) and request and message.get("id") == request["id"]:
                response = message
        return response

    def answer(self, message: Json) -> Json | None:
        if "id" not in message:
            return None
        if message["method"] == "ping":
            return {"id": message["id"], "result": {}}
        if message["method"] == "roots/list":
            return {"id": message["id"], "result": {"roots": [{"uri": "file:///spiffs"}]}}
        return {"id": message["id"], "error": {"code": -32601, "message": "Method not found"}}

    async def _await_response(self, request: Json) -> Json:
        reader = EventReader()
        async with self._exchange("POST", request) as answer:
            if request["method"] == "initialize":
                self.session_id = answer.headers.get("Mcp-Session-Id")
            if answer.content_type == "text/event-stream":
                response = await self.read_stream(answer, reader, request)
            else:
                response = await self.read_json(answer, request)
        if response is None and reader.last_id:
            response = await self.resume(reader, request)
        if response is None:
            raise Lost("no reply")
        return response

    @contextlib.asynccontextmanager
    async def _exchange(
        self, verb: str, message: Json | None = None, extra: dict[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        body, headers = message and self.encode(message), self.headers(verb) | (extra or {})
        try:
            async with self._http.request(
                verb, self.target(), data=body, headers=headers, allow_redirects=False
            ) as answer:
                if answer.status == 404 and self.session_id:
                    raise SessionEnded("session ended")
                if answer.status >= 300:
                    raise Lost(f"HTTP {answer.status}")
                yield answer
        except (aiohttp.ClientError, ValueError) as error:
            raise Lost(type(error).__name__) from None

"""One client of a transport that has no session ids."""

import asyncio
from collections.abc import Callable
from typing import Any

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_REQUEST, Json, RpcError
from hil.sim.engine.stateless import VERSION

MAX_MESSAGE_BYTES = 65535


class Peer:
    """A successful initialize starts its session afresh, as no hang-up shows that a client has left."""

    def __init__(self, engine: Engine, write: Callable[[bytes], None]) -> None:
        self.session = engine.open(self)
        self._engine = engine
        self._write = write
        self._greeting = asyncio.Lock()  # What follows an initialize waits for its session.

    def send(self, message: Json) -> None:
        self._write(self._engine.encode(message))

    def expect_delay(self) -> None:
        pass

    def take(self, data: bytes) -> None:
        """Answers in a job of its own, so that a slow request holds up no other."""
        self._engine.spawn(self._serve(data))

    def refuse_as_too_long(self) -> None:
        error = RpcError(INVALID_REQUEST, "Invalid request: the message is too long")
        self._engine.send(error.response(), self.session, self)

    def close(self) -> None:
        self._engine.close(self.session)

    async def answer(self, data: bytes) -> list[Any]:
        try:
            payload = self._engine.parse(data)
        except RpcError as error:
            return self._engine.outgoing(error.response(), self.session)
        async with self._greeting:
            if VERSION.encode() in data:
                self.session.ready = False  # The client that shook hands has left the line.
            if self.session.negotiated and isinstance(payload, dict) and _is_initialize(payload):
                return await self._start_afresh(payload)
        return await self._engine.answer(payload, self.session, self)

    async def _start_afresh(self, initialize: Json) -> list[Any]:
        spare = self._engine.open(self)
        replies = await self._engine.answer(initialize, spare, self)
        if spare.negotiated and self.session in self._engine.sessions:
            spare, self.session = self.session, spare
        self._engine.close(spare)
        return replies

    async def _serve(self, data: bytes) -> None:
        for reply in await self.answer(data):
            self.send(reply)


def _is_initialize(message: Json) -> bool:
    return message.get("method") == "initialize" and "id" in message

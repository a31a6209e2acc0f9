"""Turns incoming payloads into replies. Features add their methods to `handlers`."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from hil.sim.engine import jsonrpc
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Json, RpcError
from hil.sim.engine.listening import Listening
from hil.sim.engine.revisions import HANDSHAKE_REVISIONS, MAR_2025, REVISIONS, trim
from hil.sim.engine.session import Call, Channel, Session, relate
from hil.sim.engine.stateless import Stateless

Handler = Callable[[Call], Awaitable[Json]]
Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]

MAX_IN_FLIGHT = 128
SESSION_BYTES = 320
SUBSCRIPTION_BYTES = 48


class Engine:
    """The MCP server, apart from any transport."""

    def __init__(self, spawn: Spawn, note: Callable[[str], None]) -> None:
        self.spawn = spawn
        self.note = note
        self.revisions = list(REVISIONS)
        self.server_info: Json = {}
        self.capabilities: Json = {}
        self.sessions: list[Session] = []
        self.on_close: list[Callable[[Session], None]] = []
        self.handlers: dict[str, Handler] = {"initialize": self._initialize, "ping": self._ping}
        self.listeners: dict[str, Handler] = {
            "notifications/initialized": self._initialized,
            "notifications/cancelled": self._cancelled,
        }
        self.method_since: dict[str, str] = {}
        self.mirrored: dict[str, dict[str, str]] = {}
        """For each tool, the arguments that come in a header too, and that header's name."""
        self.stateless = Stateless(self)
        self.listening = Listening(
            self.stateless, self.sessions, lambda message, to: self.send(message, to, to.channel)
        )

    def open(self, channel: Channel) -> Session:
        self.sessions.append(session := Session(channel))
        return session

    def close(self, session: Session) -> None:
        self.sessions.remove(session)
        for job in session.in_flight.values():
            job.cancel()
        for release in self.on_close:
            release(session)

    def bytes_held(self) -> int:
        return sum(SESSION_BYTES + SUBSCRIPTION_BYTES * len(each.subscriptions) for each in self.sessions)

    def parse(self, data: bytes) -> Any:
        return jsonrpc.parse(data)

    def encode(self, payload: Any) -> bytes:
        return jsonrpc.encode(payload)

    def outgoing(self, message: Json, session: Session | None) -> list[Json]:
        """Every message passes through here on its way out."""
        return [message]

    def send(self, message: Json, session: Session, channel: Channel) -> None:
        for each in self.outgoing(message, session):
            channel.send(each)

    def notify(self, call: Call, method: str, params: Json) -> None:
        """Send a notification that belongs to `call`."""
        self.send(jsonrpc.notification(method, relate(params, call.task_id)), call.session, call.channel)

    def announce(self, session: Session, method: str, params: Json | None = None) -> None:
        """Send a notification that belongs to no request."""
        if session.stateless:
            self.listening.tell(session, method, params)
        elif session.ready:
            self.send(jsonrpc.notification(method, params), session, session.channel)

    async def answer(self, payload: Any, session: Session, channel: Channel) -> list[Any]:
        """The payloads to send in reply: one, or none for notifications and cancelled requests."""
        if not isinstance(payload, list):
            return await self.answer_message(payload, session, channel)
        if not payload or not self.accepts_batch(session):
            reason = "batches belong to revision 2025-03-26" if payload else "the batch is empty"
            return self.outgoing(RpcError(INVALID_REQUEST, f"Invalid request: {reason}").response(), session)
        replies: list[Json] = []
        for start in range(0, len(payload), MAX_IN_FLIGHT // 2):
            members = payload[start : start + MAX_IN_FLIGHT // 2]
            for each in await asyncio.gather(*(self.answer_message(m, session, channel) for m in members)):
                replies += each
        return [replies] if replies else []

    def accepts_batch(self, session: Session) -> bool:
        return session.negotiated and session.revision == MAR_2025

    async def answer_message(self, message: Any, session: Session, channel: Channel) -> list[Json]:
        if jsonrpc.is_response(message):
            self.take_response(message, session)
            return []
        try:
            self.check_envelope(message)
        except RpcError as error:
            readable = isinstance(message, dict) and jsonrpc.is_id(message.get("id"))
            return self.outgoing(error.response(message["id"] if readable else None), session)
        session = self.stateless.session_for(message, session)
        call = Call(session, channel, message["method"], message.get("params", {}), message.get("id"))
        if "id" not in message:
            if call.method in self.listeners and isinstance(call.params, dict):
                await self.listeners[call.method](call)
            return []
        response = await self._respond(call)
        return self.outgoing(response, session) if response else []

    def check_envelope(self, message: Any) -> None:
        if not isinstance(message, dict):
            problem = "a message is an object"
        elif message.get("jsonrpc") != "2.0":
            problem = 'jsonrpc must be "2.0"'
        elif not isinstance(message.get("method"), str):
            problem = "method must be a string"
        elif "id" in message and not jsonrpc.is_id(message["id"]):
            problem = "id must be a string or an integer"
        elif not isinstance(message.get("params", {}), dict | list):
            problem = "params must be an object"
        else:
            return
        raise RpcError(INVALID_REQUEST, f"Invalid request: {problem}")

    def take_response(self, response: Json, session: Session) -> None:
        waiting = session.awaited.get(response["id"]) if jsonrpc.is_id(response.get("id")) else None
        if waiting and not waiting.done():
            waiting.set_result(response)

    async def dispatch(self, call: Call) -> Json:
        if call.session.stateless:
            return await self.stateless.serve(call)
        if call.method not in self.handlers or self.method_since.get(call.method, "") > call.revision:
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "Method not found")
        self.note(f"Request: {call.method}")
        if not isinstance(call.params, dict):
            raise RpcError(INVALID_PARAMS, "Invalid params: they must be named")
        if not jsonrpc.is_id(jsonrpc.optional(call.params, "_meta", dict).get("progressToken", 0)):
            raise RpcError(INVALID_PARAMS, "Invalid params: progressToken must be a string or an integer")
        if not call.session.negotiated and call.method not in ("initialize", "ping"):
            raise RpcError(INVALID_REQUEST, "Invalid request: send initialize first")
        return await self.handlers[call.method](call)

    def negotiate(self, requested: str) -> str:
        offered = [revision for revision in self.revisions if revision in HANDSHAKE_REVISIONS]
        return requested if requested in offered else offered[-1]

    async def _respond(self, call: Call) -> Json | None:
        in_flight = call.session.in_flight
        if call.id in in_flight:
            return RpcError(INVALID_REQUEST, "Invalid request: this id is in use").response(call.id)
        if len(in_flight) >= MAX_IN_FLIGHT:
            return RpcError(INTERNAL_ERROR, "Too many requests at once").response(call.id)
        job = in_flight[call.id] = self.spawn(self.dispatch(call))
        await asyncio.wait([job])
        del in_flight[call.id]
        if job.cancelled():
            return None
        if error := job.exception():
            return as_rpc_error(error).response(call.id)
        return {"jsonrpc": "2.0", "id": call.id, "result": job.result()}

    async def _initialize(self, call: Call) -> Json:
        session = call.session
        if session.negotiated:
            raise RpcError(INVALID_REQUEST, "Invalid request: this session is already initialized")
        requested = jsonrpc.required(call.params, "protocolVersion", str)
        client = jsonrpc.required(call.params, "clientInfo", dict)
        jsonrpc.required(client, "name", str)
        jsonrpc.required(client, "version", str)
        session.client_capabilities = jsonrpc.required(call.params, "capabilities", dict)
        session.revision = self.negotiate(requested)
        session.negotiated = True
        return {
            "protocolVersion": session.revision,
            "capabilities": trim("capabilities", self.capabilities, session.revision),
            "serverInfo": trim("implementation", self.server_info, session.revision),
        }

    async def _ping(self, call: Call) -> Json:
        return {}

    async def _initialized(self, call: Call) -> Json:
        call.session.ready = call.session.negotiated
        return {}

    async def _cancelled(self, call: Call) -> Json:
        request_id = call.params.get("requestId")
        if jsonrpc.is_id(request_id) and (job := call.session.in_flight.get(request_id)):
            self.note("Request cancelled")
            job.cancel()
        return {}


def as_rpc_error(error: BaseException) -> RpcError:
    """Any other exception is a bug in the simulator or in a fault, so it is shown on stderr."""
    if isinstance(error, RpcError):
        return error
    traceback.print_exception(error)
    return RpcError(INTERNAL_ERROR, "Internal error")

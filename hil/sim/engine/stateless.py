"""Requests of 2026-07-28. Each has a session of its own, filled from its _meta, for as long as it lasts."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from hil.sim.engine.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Json, RpcError, is_id, optional, required
from hil.sim.engine.revisions import HANDSHAKE_REVISIONS, JUL_2026
from hil.sim.engine.rounds import InputRequired, Rounds
from hil.sim.engine.session import LEVELS, PREFIX, Call, Session

VERSION = f"{PREFIX}protocolVersion"
CAPABILITIES = f"{PREFIX}clientCapabilities"
LOG_LEVEL = f"{PREFIX}logLevel"
SERVER_INFO = f"{PREFIX}serverInfo"
HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION = -32020, -32021, -32022

_REMOVED = (
    "initialize ping logging/setLevel resources/subscribe resources/unsubscribe tasks/list tasks/result"
)
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_LIST_TTL_MS = 60_000


def missing_capability(capabilities: Json) -> RpcError:
    data = {"requiredCapabilities": capabilities}
    return RpcError(MISSING_CAPABILITY, "The request needs a client capability", data)


class Server(Protocol):
    """What requests with and without a handshake share."""

    revisions: list[str]
    server_info: Json
    capabilities: Json
    handlers: dict[str, Callable[[Call], Awaitable[Json]]]
    note: Callable[[str], None]


class Stateless:
    """Serves the requests that need no handshake."""

    def __init__(self, engine: Server) -> None:
        self.handlers: dict[str, Callable[[Call], Awaitable[Json]]] = {"server/discover": self._discover}
        """Those that only this revision has. They come before the engine's."""
        self.removed = set(_REMOVED.split())
        self.extensions: Json = {}
        self.rounds = Rounds()
        self._engine = engine

    @property
    def spoken(self) -> bool:
        return JUL_2026 in self._engine.revisions

    @property
    def alone(self) -> bool:
        return not set(self._engine.revisions) & set(HANDSHAKE_REVISIONS)

    def session_for(self, message: Json, transport: Session) -> Session:
        """The transport's own, unless the message is of this revision."""
        params = message.get("params")
        meta = params.get("_meta") if isinstance(params, dict) else None
        claimed = isinstance(meta, dict) and VERSION in meta
        if not (self.spoken and (claimed or self.alone or transport.stateless)):
            return transport
        session = Session(transport.channel, JUL_2026, negotiated=True, ready=True, subject=transport.subject)
        session.in_flight = transport.in_flight
        return session

    def check_meta(self, params: Any) -> None:
        if not isinstance(params, dict):
            raise RpcError(INVALID_PARAMS, "Invalid params: they must be named")
        meta = required(params, "_meta", dict)
        required(meta, VERSION, str)
        required(meta, CAPABILITIES, dict)

    def check_version(self, requested: str) -> None:
        if requested != JUL_2026:
            data = {"supported": self._engine.revisions[::-1], "requested": requested}
            raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)

    def check_opening(self, method: str) -> None:
        """An old client shows its user nothing but this error."""
        if method == "initialize" and self.alone:
            raise RpcError(METHOD_NOT_FOUND, f"There is no handshake: this server speaks {JUL_2026}")

    def client_capabilities(self, meta: Json) -> Json:
        return optional(meta, CAPABILITIES, dict)

    def log_level(self, meta: Json) -> str | None:
        if LOG_LEVEL in meta and meta[LOG_LEVEL] not in LEVELS:
            raise RpcError(INVALID_PARAMS, f"Invalid params: logLevel must be one of {', '.join(LEVELS)}")
        return meta.get(LOG_LEVEL)

    def cache_hints(self, call: Call) -> Json:
        if call.method == "resources/read":
            return {"ttlMs": 0, "cacheScope": "private"}
        cacheable = call.method in (*_LISTS, "server/discover")
        return {"ttlMs": _LIST_TTL_MS, "cacheScope": "public"} if cacheable else {}

    async def serve(self, call: Call) -> Json:
        self._admit(call)
        handler = self.handlers.get(call.method) or self._engine.handlers.get(call.method)
        if handler is None or call.method in self.removed:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        self._engine.note(f"Request: {call.method}")
        try:
            result = {"resultType": "complete", **self.cache_hints(call), **await handler(call)}
        except InputRequired as needed:
            result = {"resultType": "input_required", **needed.members}
        return result | {"_meta": result.get("_meta", {}) | {SERVER_INFO: self._engine.server_info}}

    def _admit(self, call: Call) -> None:
        self.check_opening(call.method)
        self.check_meta(call.params)
        meta = optional(call.params, "_meta", dict)
        self.check_version(meta.get(VERSION, JUL_2026))
        if not is_id(meta.get("progressToken", 0)):
            raise RpcError(INVALID_PARAMS, "Invalid params: progressToken must be a string or an integer")
        call.session.client_capabilities = self.client_capabilities(meta)
        call.session.log_level = self.log_level(meta)

    async def _discover(self, call: Call) -> Json:
        capabilities = {name: each for name, each in self._engine.capabilities.items() if name != "tasks"}
        return {
            "supportedVersions": self._engine.revisions[::-1],
            "capabilities": capabilities | {"extensions": self.extensions},
        }

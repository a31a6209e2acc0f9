"""subscriptions/listen. The request's session stays open, and is told what its filter asks for."""

import asyncio
from collections.abc import Callable
from typing import Any

from hil.sim.engine import jsonrpc
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, required
from hil.sim.engine.session import PREFIX, Call, Session
from hil.sim.engine.stateless import Stateless

SUBSCRIPTION_ID = f"{PREFIX}subscriptionId"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
MAX_NAMED = 32

_FLAGS = {
    f"notifications/{kind}/list_changed": f"{kind}ListChanged" for kind in ("tools", "prompts", "resources")
}


def names(wanted: Json, member: str) -> list[str]:
    value: Any = wanted.get(member, [])
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise RpcError(INVALID_PARAMS, f"Invalid params: {member} must be an array of strings")
    return value[:MAX_NAMED]


class Listening:
    """Serves subscriptions/listen."""

    def __init__(
        self, stateless: Stateless, sessions: list[Session], send: Callable[[Json, Session], None]
    ) -> None:
        self._sessions = sessions
        self._send = send
        stateless.handlers["subscriptions/listen"] = self._listen

    def granted(self, call: Call, wanted: Json) -> Json:
        flags: Json = {flag: True for flag in _FLAGS.values() if wanted.get(flag) is True}
        uris = names(wanted, "resourceSubscriptions")
        return flags | ({"resourceSubscriptions": uris} if uris else {}) | self.granted_tasks(call, wanted)

    def granted_tasks(self, call: Call, wanted: Json) -> Json:
        """The tasks extension replaces this."""
        return {}

    def wants(self, session: Session, method: str) -> bool:
        return method not in _FLAGS or _FLAGS[method] in session.filter

    def tag(self, session: Session) -> Json:
        return {"_meta": {SUBSCRIPTION_ID: session.subscription_id}}

    def tell(self, session: Session, method: str, params: Json | None) -> None:
        if self.wants(session, method):
            message = jsonrpc.notification(method, (params or {}) | self.tag(session))
            self._send(message, session)

    def end(self, session: Session) -> None:
        self._sessions.remove(session)

    async def _listen(self, call: Call) -> Json:
        session = call.session
        session.filter = self.granted(call, required(call.params, "notifications", dict))
        session.subscriptions = set(session.filter.get("resourceSubscriptions", ()))
        session.subscription_id, session.channel = call.id, call.channel
        self.tell(session, ACKNOWLEDGED, {"notifications": session.filter})
        self._sessions.append(session)
        try:
            until_cancelled: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
            return await until_cancelled
        finally:
            self.end(session)

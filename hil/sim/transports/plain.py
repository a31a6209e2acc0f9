"""Plain HTTP: the reply is the body of the POST, and all clients share one session."""

from collections.abc import Callable

from hil.sim.engine.core import Engine
from hil.sim.http.messages import JSON, Refusal, Request, Response, content
from hil.sim.transports.peer import Peer

PLAIN_PATH = "/mcp"


class PlainHttp:
    """Serves plain HTTP."""

    def __init__(self, engine: Engine, admit: Callable[[Request], None]) -> None:
        self._engine = engine
        self._admit = admit
        self._peer = Peer(engine, lambda _: None)

    async def respond(self, request: Request) -> Response:
        self._admit(request)
        if request.method != "POST":
            raise Refusal(405, "Method not allowed", {"Allow": "POST"})
        self._peer.session.client_capabilities = {}  # No request could reach the client.
        replies = await self._peer.answer(request.body)
        return content(200, JSON, self._engine.encode(replies[0])) if replies else Response(202)

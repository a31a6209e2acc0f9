"""The `self.server.*` tools, which ask the caller something."""

import secrets
from weakref import WeakSet

from hil.sim.engine.client_tasks import ClientTasks
from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import Json, RpcError, to_text
from hil.sim.engine.requests import Requests
from hil.sim.engine.session import Call, Session
from hil.sim.engine.tools import Tool, ToolError, object_schema, text
from hil.sim.firmware.appliance import THEMES

URL_ELICITATION_REQUIRED = -32042
SAMPLING = "sampling/createMessage"
ELICITATION = "elicitation/create"

_GREETING = {"role": "user", "content": {"type": "text", "text": "Say hello."}}
_THERMOMETER = {
    "name": "read_thermometer",
    "inputSchema": object_schema(),
    "outputSchema": object_schema(celsius={"type": "number"}),
}
_THEME_FORM = {
    "message": "Which theme should the screen use?",
    "requestedSchema": {
        "type": "object",
        "properties": {"theme": {"type": "string", "enum": THEMES}},
        "required": ["theme"],
    },
}


class Questions:
    """The tools that ask for roots, a sample or a form."""

    def __init__(self, engine: Engine, requests: Requests, client_tasks: ClientTasks) -> None:
        self._engine = engine
        self._requests = requests
        self._client_tasks = client_tasks
        self._told_to_pair: WeakSet[Session] = WeakSet()

    def tools(self) -> list[Tool]:
        return [
            Tool(
                f"self.server.{name}",
                f"Send {method} to the caller, and return its answer.",
                run,
                object_schema(),
                task_support="optional",
            )
            for name, method, run in (
                ("roots_list", "roots/list", self._list_roots),
                ("sampling_create", SAMPLING, self._sample),
                ("elicitation_request", ELICITATION, self._elicit),
            )
        ]

    def fits_form(self, content: object) -> bool:
        return isinstance(content, dict) and content.get("theme") in THEMES

    async def _list_roots(self, call: Call, arguments: Json) -> Json:
        return text(to_text(await self._requests.ask(call, "roots/list", {})))

    async def _sample(self, call: Call, arguments: Json) -> Json:
        """A client that can use tools gets one round of them."""
        params: Json = {"messages": [_GREETING], "maxTokens": 32}
        if self._requests.client_offers(call.session, "sampling", "tools"):
            params["tools"] = [_THERMOMETER]
        answer = await self._client_tasks.ask(call, SAMPLING, params)
        content = answer.get("content")
        blocks = [b for b in (content if isinstance(content, list) else [content]) if isinstance(b, dict)]
        results = [_reading(block.get("id")) for block in blocks if block.get("type") == "tool_use"]
        if results and "tools" in params:
            turns = [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
            answer = await self._requests.ask(call, SAMPLING, params | {"messages": [_GREETING, *turns]})
        return text(to_text(answer))

    async def _elicit(self, call: Call, arguments: Json) -> Json:
        if self._requests.client_offers(call.session, "elicitation", "url"):
            return await self._pair(call)
        answer = await self._requests.ask(call, ELICITATION, _THEME_FORM)
        if answer.get("action") == "accept" and not self.fits_form(answer.get("content")):
            raise ToolError("The answer does not fit the requested schema.")
        return text(to_text(answer))

    async def _pair(self, call: Call) -> Json:
        """Shows both ways to send a user to a page: an error the first time, and a request after that."""
        name = secrets.token_hex(4)
        page = {"mode": "url", "message": "Pair the device.", "url": f"https://device.invalid/pair/{name}"}
        if call.session.stateless:  # It has neither the error nor the id.
            return text(to_text(await self._requests.ask(call, ELICITATION, page)))
        page["elicitationId"] = name
        if call.session not in self._told_to_pair:
            self._told_to_pair.add(call.session)
            raise RpcError(URL_ELICITATION_REQUIRED, "Pair the device first", {"elicitations": [page]})
        answer = await self._requests.ask(call, ELICITATION, page)
        if answer.get("action") == "accept":
            self._engine.notify(call, "notifications/elicitation/complete", {"elicitationId": name})
        return text(to_text(answer))


def _reading(use_id: object) -> Json:
    content = [{"type": "text", "text": "21 degrees"}]
    return {
        "type": "tool_result",
        "toolUseId": use_id,
        "content": content,
        "structuredContent": {"celsius": 21},
    }

"""The `mcp_connect` fixture: further clients, which may declare capabilities and answer the device."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.client.connection import Handler
    from hil.client.session import ClientSession
    from hil.device.context import CheckContext

Json = dict[str, Any]
# A result, a model's text, or a function from the request's params to either. None refuses the request.
Answer = Json | str | Callable[[Json], Json | str | None]

_REFUSAL = {"error": {"code": -1, "message": "The user refused"}}


class Connector:
    """Opens sessions that end with the test."""

    def __init__(self, context: "CheckContext") -> None:
        self._context = context

    def __repr__(self) -> str:
        return "mcp_connect"

    def __call__(
        self,
        capabilities: Json | None = None,
        *,
        sampling: Answer | None = None,
        elicitation: Answer | None = None,
        roots: Sequence[str] | str | None = None,
    ) -> "ClientSession":
        """Each kind of answer that is given is declared too."""
        uris = [roots] if isinstance(roots, str) else roots
        offers: list[tuple[str, str, Answer | None]] = [
            ("sampling", "sampling/createMessage", sampling),
            ("elicitation", "elicitation/create", elicitation),
            ("roots", "roots/list", None if uris is None else {"roots": [{"uri": uri} for uri in uris]}),
        ]
        handlers = {method: _handler(answer) for _, method, answer in offers if answer is not None}
        declared: Json = {name: {} for name, method, _ in offers if method in handlers}
        mcp = self._context.connect(declared | (capabilities or {}) or None)
        mcp.handlers.update(handlers)
        if handlers and not mcp.stateless:
            mcp.listen()  # firmware may send its requests there
        return mcp


@pytest.fixture
def mcp_connect(mcp_context: "CheckContext") -> Connector:
    """Opens another initialised MCP session with the device, each time that it is called."""
    return Connector(mcp_context)


def _handler(answer: Answer) -> "Handler":
    def handle(request: Json) -> Json:
        result = answer(request.get("params") or {}) if callable(answer) else answer
        if isinstance(result, str):
            result = {"role": "assistant", "content": {"type": "text", "text": result}, "model": "mcp-hil"}
        return _REFUSAL if result is None else {"result": result}

    return handle

"""The headers of 2026-07-28 that repeat parts of the body."""

import base64
import re
from collections.abc import Callable
from typing import Any

from hil.sim.engine.jsonrpc import Json, RpcError, to_text
from hil.sim.engine.stateless import HEADER_MISMATCH, VERSION
from hil.sim.http.messages import Request

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def mismatch(header: str) -> RpcError:
    return RpcError(HEADER_MISMATCH, f"The {header} header is missing, malformed or differs from the body")


class McpHeaders:
    """Checks a request's MCP headers against its body."""

    def __init__(self, marked: Callable[[str], dict[str, str]]) -> None:
        self._marked = marked

    def check(self, request: Request, message: Json) -> None:
        method, params = message["method"], message.get("params", {})
        self.expect(request, "MCP-Protocol-Version", params.get("_meta", {}).get(VERSION))
        self.expect(request, "Mcp-Method", method)
        if isinstance(name := params.get(_NAMED_BY.get(method, "taskId")), str):
            if method in _NAMED_BY or method.startswith("tasks/"):
                self.expect(request, "Mcp-Name", name)
            if method == "tools/call" and isinstance(arguments := params.get("arguments", {}), dict):
                for argument, header in self._marked(name).items():
                    self.expect(request, f"Mcp-Param-{header}", arguments.get(argument))

    def expect(self, request: Request, header: str, value: Any) -> None:
        """With None, or a value that no header can hold, there must be no such header."""
        given = request.headers.getall(header, [])
        if value is None or isinstance(value, dict | list):
            if given:
                raise mismatch(header)
        elif len(given) != 1 or not self.equal(self.decoded(header, given[0]), value):
            raise mismatch(header)

    def decoded(self, header: str, text: str) -> str:
        if not re.fullmatch(r"[\t -~]*", text):
            raise mismatch(header)
        encoded = re.fullmatch(r"=\?base64\?(.*)\?=", text)
        if not encoded or header in ("Mcp-Method", "MCP-Protocol-Version"):
            return text
        try:
            return base64.b64decode(encoded[1], validate=True).decode(errors="surrogatepass")
        except ValueError:
            raise mismatch(header) from None

    def equal(self, text: str, value: Any) -> bool:
        if isinstance(value, str):
            return text == value
        return to_text(value) in (text, re.sub(r"(?<=[0-9])\.0+$", "", text), f"{text}.0")

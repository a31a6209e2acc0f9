"""JSON-RPC 2.0 as MCP restricts it."""

import json
import math
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

MAX_DEPTH = 64
_TYPE_NAMES: dict[type, str] = {str: "a string", dict: "an object"}


class RpcError(Exception):
    """An error that becomes a JSON-RPC error response."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    def response(self, request_id: Any = None) -> Json:
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": request_id, "error": error}


def parse(data: bytes) -> Any:
    try:
        payload = json.loads(data.decode(), parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        raise RpcError(PARSE_ERROR, "Parse error") from None
    level = [payload]
    for _ in range(MAX_DEPTH + 1):
        level = [child for value in level for child in _children(value)]
        if not level:
            return payload
    raise RpcError(PARSE_ERROR, f"Parse error: nested deeper than {MAX_DEPTH} levels")


def to_text(payload: Any) -> str:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":"))


def encode(payload: Any) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is the JSON escape that it came in as.
    return to_text(payload).encode(errors="backslashreplace")


def notification(method: str, params: Json | None = None) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def is_id(value: Any) -> bool:
    return isinstance(value, str) or is_integer(value)


def is_response(message: Any) -> bool:
    return (
        isinstance(message, dict) and "method" not in message and ("result" in message or "error" in message)
    )


def required(params: Json, name: str, kind: type[T]) -> T:
    value = params.get(name)
    if not isinstance(value, kind):
        raise RpcError(INVALID_PARAMS, f"Invalid params: {name} must be {_TYPE_NAMES[kind]}")
    return value


def optional(params: Json, name: str, kind: type[T]) -> T:
    """The named member, or an empty `kind` when it is absent."""
    return required(params, name, kind) if name in params else kind()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _children(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()

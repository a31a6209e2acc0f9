"""JSON-RPC messages: building them, and reading what an untrusted peer sent."""

import json
from typing import Any, NamedTuple, NoReturn

Json = dict[str, Any]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_DEPTH = 100  # keeps everything that later walks a message within Python's stack


def request(request_id: object, method: str, params: object = None) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, **notification(method, params)}


def notification(method: str, params: object = None) -> Json:
    return {"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params})}


def encode(value: object) -> bytes:
    # backslashreplace turns a lone surrogate into the JSON escape that stands for it.
    return _COMPACT.encode(value).encode("utf-8", "backslashreplace")


def is_integer(value: object) -> bool:
    """JSON has one number type, so 3.0 is an integer; true is not."""
    return type(value) is int or (type(value) is float and value.is_integer())


def is_request_id(value: object) -> bool:
    return isinstance(value, str) or is_integer(value)


def same_id(one: object, other: object) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def dig(value: object, *path: str) -> Any:
    """The member at `path`, or None where the peer sent some other shape."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


class Decoded(NamedTuple):
    """The most that could be read from a payload, and what was wrong with it."""

    value: Any = None
    utf8_problem: str | None = None
    json_problem: str | None = None
    near: str = ""  # the text around the fault

    @property
    def members(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else [self.value]


def decode(payload: bytes) -> Decoded:
    """Reads past what it can, so that one defect does not hide the others."""
    utf8_problem, near = None, ""
    try:
        text = payload.decode()
    except UnicodeDecodeError as error:
        if error.reason != "unexpected end of data":  # then it is cut short, and where is chance
            utf8_problem = f"bytes {payload[error.start : error.end].hex(' ')} are not UTF-8"
        text = payload.decode(errors="replace")
    try:
        value, json_problem = _STRICT.decode(text), None
    except json.JSONDecodeError as error:
        value, json_problem = _salvage(text), error.msg.removesuffix(" at")
        near = f"{text[max(0, error.pos - _NEAR) : error.pos]} <here> {text[error.pos : error.pos + _NEAR]}"
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            json_problem = "it is cut short, as by a small buffer or a wrong Content-Length"
    except ValueError as error:
        value, json_problem = _salvage(text), str(error)
    except RecursionError:
        return Decoded(None, utf8_problem, _TOO_DEEP)
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
        return Decoded(None, utf8_problem, _TOO_DEEP)
    return Decoded(value, utf8_problem, json_problem, near)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_STRICT = json.JSONDecoder(parse_constant=_refuse_constant)
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_NEAR = 40
_LENIENT = json.JSONDecoder(strict=False)
_TOO_DEEP = f"Nested deeper than the tester's limit of {MAX_DEPTH}"


def _salvage(text: str) -> Any:
    try:
        return _LENIENT.raw_decode(text.lstrip("\ufeff \t\r\n"))[0]
    except (ValueError, RecursionError):
        return None


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
    return True

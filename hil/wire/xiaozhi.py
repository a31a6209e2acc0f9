"""xiaozhi's messages around MCP: the envelope, the hello and the answer to its OTA check. No I/O."""

import json
import re
import time
from dataclasses import dataclass

from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig

CLIENT_ID_PREFIX = "mcp-hil-"
TOPIC = "mcp-hil"
_SESSION = "mcp-hil"
HELLO = jsonrpc.encode({"type": "hello", "transport": "websocket", "session_id": _SESSION})
_PAYLOAD = re.compile(r'"payload"\s*:\s*')
_BYTES_AS_TEXT = "latin-1"  # keeps each byte, so that the rules see the payload as it was sent


@dataclass(frozen=True)
class Unwrapped:
    """The MCP message in what the device sent, if there is one, and what is wrong with its envelope."""

    message: bytes | None
    flaw: str | None = None


def fits(payload: bytes) -> bool:
    """Only a JSON object does. Other text could also close the envelope, and add a command to it."""
    try:
        return isinstance(json.loads(payload.decode(), parse_int=len, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False


def wrap(payload: bytes) -> bytes:
    return b'{"session_id":"%b","type":"mcp","payload":%b}' % (_SESSION.encode(), payload)


def unwrap(data: bytes) -> Unwrapped:
    decoded, text = jsonrpc.decode(data), data.decode(_BYTES_AS_TEXT)
    kind, start = dig(decoded.value, "type"), _PAYLOAD.search(text)
    if kind is None and dig(decoded.value, "jsonrpc") is not None:
        return Unwrapped(data, "A message came with no envelope.")
    if kind != "mcp" and (kind is not None or '"jsonrpc"' not in text):
        return Unwrapped(None)  # of the conversation
    if start is None:
        return Unwrapped(None, "An envelope has no payload.")
    rest = text[start.end() :]
    if decoded.json_problem:
        payload = rest.rstrip().removesuffix("}").encode(_BYTES_AS_TEXT)
        is_cause = jsonrpc.decode(payload).json_problem  # then the rule for messages reports it
        return Unwrapped(payload, None if is_cause else "An envelope is not valid JSON.")
    payload = rest[: json.JSONDecoder().raw_decode(rest)[1]].encode(_BYTES_AS_TEXT)
    if not payload.startswith(b"{"):
        return Unwrapped(None, "An envelope's payload is no object.")
    return Unwrapped(payload, None if kind else "An envelope has no type.")


def is_hello(data: bytes) -> bool:
    return b'"hello"' in data and dig(jsonrpc.decode(data).value, "type") == "hello"


def ota_answer(authority: str, device_id: str, password: str, *, mqtt: bool) -> Json:
    """It never has `firmware` or `activation`: the device would flash the one and wait for the other."""
    clock = {"server_time": {"timestamp": int(time.time() * 1000), "timezone_offset": 0}}
    if not mqtt:
        return {"websocket": {"url": f"ws://{authority}/", "token": password, "version": 1}, **clock}
    login = {"client_id": CLIENT_ID_PREFIX + device_id, "username": "mcp-hil", "password": password}
    return {"mqtt": {"endpoint": authority, **login, "publish_topic": TOPIC}, **clock}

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
_OF_MCP = re.compile(r'"jsonrpc"|"type"\s*:\s*"mcp"')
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
    kind = dig(decoded.value, "type")
    if kind is None and dig(decoded.value, "jsonrpc") is not None:
        return Unwrapped(data, "A message came with no envelope.")
    if kind != "mcp" and (kind is not None or not _OF_MCP.search(text)):
        return Unwrapped(None)  # of the session
    if decoded.json_problem and (start := _PAYLOAD.search(text)):
        payload = text[start.end() :].rstrip().removesuffix("}").encode(_BYTES_AS_TEXT)
        is_cause = jsonrpc.decode(payload).json_problem  # then the rule for messages reports it
        return Unwrapped(payload, None if is_cause else "An envelope is not valid JSON.")
    if decoded.json_problem or not isinstance(dig(decoded.value, "payload"), dict):
        return Unwrapped(None, "An envelope has no object as its payload.")
    return Unwrapped(_payload_as_sent(text), None if kind else "An envelope has no type.")


def _payload_as_sent(envelope: str) -> bytes:
    """Encoding its value anew would hide what is wrong with its text."""
    decoder, end, payload = json.JSONDecoder(), 0, ""
    while (at := _past(envelope, end, "{,")) is not None:
        name, end = decoder.raw_decode(envelope, at)
        start = _past(envelope, end, ":") or end
        end = decoder.raw_decode(envelope, start)[1]
        payload = envelope[start:end] if name == "payload" else payload
    return payload.encode(_BYTES_AS_TEXT)


def _past(text: str, at: int, marks: str) -> int | None:
    found = re.compile(rf"\s*[{marks}]\s*").match(text, at)
    return found.end() if found else None


def is_hello(data: bytes) -> bool:
    return b'"hello"' in data and dig(jsonrpc.decode(data).value, "type") == "hello"


def ota_answer(authority: str, device_id: str, password: str, *, mqtt: bool) -> Json:
    """It never has `firmware` or `activation`: the device would flash the one and wait for the other."""
    clock = {"server_time": {"timestamp": int(time.time() * 1000), "timezone_offset": 0}}
    if not mqtt:
        return {"websocket": {"url": f"ws://{authority}/", "token": password, "version": 1}, **clock}
    login = {"client_id": CLIENT_ID_PREFIX + device_id, "username": "mcp-hil", "password": password}
    return {"mqtt": {"endpoint": authority, **login, "publish_topic": TOPIC}, **clock}

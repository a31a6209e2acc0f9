"""Replies that no server should give. A client may make of them what it likes, short of dying."""

import random
from typing import Any

from hil.mock_server import encodings
from hil.mock_server.responder import JSON, Turn, event
from hil.mock_server.script import Form
from hil.wire import jsonrpc

_ODD_VALUES: tuple[Any, ...] = (
    *(None, True, 0, -1, 2**63, 1e308, 0.5),
    *("", "\0", "%s%n", "é" * 600, "\ud800"),
    *([], [None], [[]], {}, {"": None}),
)


def _instead(**members: Any) -> Form:
    return lambda turn: turn.send(jsonrpc.encode({"jsonrpc": "2.0", "id": turn.reply["id"], **members}))


def _raw(data: bytes) -> Form:
    def form(turn: Turn) -> None:
        turn.write(data)
        turn.peer.close()

    return form


def _claiming(length: int) -> Form:
    def form(turn: Turn) -> None:
        _raw(turn.head(200, {"Content-Type": JSON, "Content-Length": str(length)}) + turn.body)(turn)

    return form


def _broken_stream(data: bytes) -> Form:
    def form(turn: Turn) -> None:
        turn.begin()
        _raw(data)(turn)

    return form


def _long_header(turn: Turn) -> None:
    turn.headers["Mcp-Session-Id"] = "s" * 6000
    encodings.plain_json(turn)


def _deep(turn: Turn) -> None:
    nest = b"[" * 900 + b"]" * 900  # cJSON's own limit is 1000
    turn.send(b'{"jsonrpc":"2.0","id":%s,"result":{"a":%s}}' % (jsonrpc.encode(turn.reply["id"]), nest))


ABUSES: dict[str, Form] = {
    "error": _instead(error={"code": jsonrpc.INTERNAL_ERROR, "message": "Internal error", "data": [1]}),
    "shapeless-error": _instead(error={"code": "bad", "message": None}),
    "null-result": _instead(result=None),
    "empty-result": _instead(result={}),
    "wrong-id": _instead(id="nobody-asked", result={}),
    "answered-twice": lambda turn: turn.stream(event(turn.reply) * 2),
    "http-500": lambda turn: turn.send(b"<html><h1>Oops</h1></html>", "text/html", 500),
    "http-401": lambda turn: turn.refuse(401),
    "http-202": lambda turn: turn.send(b"", status=202),
    "empty-body": lambda turn: turn.send(b""),
    "not-json": lambda turn: turn.send(b"\xff\x00{]%s" * 20),
    "half-json": lambda turn: turn.send(turn.body[: len(turn.body) // 2]),
    "deep-json": _deep,
    "huge-json": lambda turn: _instead(result={"a": "x" * 300_000})(turn),
    "endless-event": lambda turn: turn.stream(b"data: " + b"x" * 300_000),
    "junk-events": lambda turn: turn.stream(
        b"data: {\n\ndata: 7\n\nretry: x\nevent: %s\ndata\n\n" % (b"e" * 300)
    ),
    "long-header": _long_header,
    "not-http": _raw(b"SSH-2.0-nothing\r\n\r\n"),
    "short-body": _claiming(5000),
    "absurd-length": _claiming(2**32 - 1),
    "bad-chunk": _broken_stream(b"zz\r\ndata: {}\n\n\r\n"),
    "half-event": _broken_stream(b'40\r\ndata: {"jsonrpc":"2.0",'),
    "closed": _raw(b""),
    "reset": lambda turn: turn.peer.abort(),
}


def fuzzed(seed: str, *, handshake: bool) -> Form:
    """Each result has one member replaced or removed, as the seed and the client's step decide."""

    def form(turn: Turn) -> None:
        if "result" in turn.reply and (handshake or turn.call.method != "initialize"):
            chance = random.Random(f"{seed} {turn.call.step!a}")
            holder, key = chance.choice(_places(turn.reply, "result"))
            if chance.random() < 0.2:
                del holder[key]
            else:
                holder[key] = chance.choice(_ODD_VALUES)
        encodings.plain_json(turn)

    return form


def _places(holder: Any, key: Any) -> list[tuple[Any, Any]]:
    value = holder[key]
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [(holder, key), *(place for inner in keys for place in _places(value, inner))]

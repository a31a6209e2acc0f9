"""Replies that no server should give. A client may make of them what it likes, short of dying."""

import random
from typing import Any

from hil.mock_server import encodings
from hil.mock_server.responder import JSON, Responder, event
from hil.mock_server.script import Form
from hil.wire import jsonrpc

_ODD_VALUES: tuple[Any, ...] = (
    *(None, True, 0, -1, 2**63, 1e308, 0.5),
    *("", "\0", "%s%n", "é" * 600, "\ud800"),
    *([], [None], [[]], {}, {"": None}),
)


def _instead(**members: Any) -> Form:
    return lambda responder: responder.send(
        jsonrpc.encode({"jsonrpc": "2.0", "id": responder.reply["id"], **members})
    )


def _raw(data: bytes) -> Form:
    def form(responder: Responder) -> None:
        responder.write(data)
        responder.peer.close()

    return form


def _claiming(length: int) -> Form:
    def form(responder: Responder) -> None:
        _raw(responder.head(200, {"Content-Type": JSON, "Content-Length": str(length)}) + responder.body)(
            responder
        )

    return form


def _broken_stream(data: bytes) -> Form:
    def form(responder: Responder) -> None:
        responder.begin()
        _raw(data)(responder)

    return form


def _long_header(responder: Responder) -> None:
    responder.headers["Mcp-Session-Id"] = "s" * 6000
    encodings.plain_json(responder)


def _deep(responder: Responder) -> None:
    nest = b"[" * 900 + b"]" * 900  # cJSON's own limit is 1000
    responder.send(
        b'{"jsonrpc":"2.0","id":%s,"result":{"a":%s}}' % (jsonrpc.encode(responder.reply["id"]), nest)
    )


MALFORMED: dict[str, Form] = {
    "error": _instead(error={"code": jsonrpc.INTERNAL_ERROR, "message": "Internal error", "data": [1]}),
    "shapeless-error": _instead(error={"code": "bad", "message": None}),
    "null-result": _instead(result=None),
    "empty-result": _instead(result={}),
    "wrong-id": _instead(id="nobody-asked", result={}),
    "answered-twice": lambda responder: responder.stream(event(responder.reply) * 2),
    "http-500": lambda responder: responder.send(b"<html><h1>Oops</h1></html>", "text/html", 500),
    "http-401": lambda responder: responder.refuse(401),
    "http-202": lambda responder: responder.send(b"", status=202),
    "empty-body": lambda responder: responder.send(b""),
    "not-json": lambda responder: responder.send(b"\xff\x00{]%s" * 20),
    "half-json": lambda responder: responder.send(responder.body[: len(responder.body) // 2]),
    "deep-json": _deep,
    "huge-json": lambda responder: _instead(result={"a": "x" * 300_000})(responder),
    "endless-event": lambda responder: responder.stream(b"data: " + b"x" * 300_000),
    "junk-events": lambda responder: responder.stream(
        b"data: {\n\ndata: 7\n\nretry: x\nevent: %s\ndata\n\n" % (b"e" * 300)
    ),
    "long-header": _long_header,
    "not-http": _raw(b"SSH-2.0-nothing\r\n\r\n"),
    "short-body": _claiming(5000),
    "absurd-length": _claiming(2**32 - 1),
    "bad-chunk": _broken_stream(b"zz\r\ndata: {}\n\n\r\n"),
    "half-event": _broken_stream(b'40\r\ndata: {"jsonrpc":"2.0",'),
    "closed": _raw(b""),
    "reset": lambda responder: responder.peer.abort(),
}


def fuzzed(seed: str, *, handshake: bool) -> Form:
    """Each result has one member replaced or removed, as the seed and the client's step decide."""

    def form(responder: Responder) -> None:
        if "result" in responder.reply and (handshake or responder.call.method != "initialize"):
            chance = random.Random(f"{seed} {responder.call.step!a}")
            holder, key = chance.choice(_places(responder.reply, "result"))
            if chance.random() < 0.2:
                del holder[key]
            else:
                holder[key] = chance.choice(_ODD_VALUES)
        encodings.plain_json(responder)

    return form


def _places(holder: Any, key: Any) -> list[tuple[Any, Any]]:
    value = holder[key]
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [(holder, key), *(place for inner in keys for place in _places(value, inner))]

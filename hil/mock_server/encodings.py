"""The legal ways to carry a reply."""

import itertools
import json
import time

from hil.mock_server.responder import JSON, STREAM, Responder, event
from hil.mock_server.script import Form
from hil.wire import jsonrpc

LOG = jsonrpc.notification("notifications/message", {"level": "emergency", "data": "a test"})
_PAUSE_S = 0.005  # so that the pieces arrive apart


def plain_json(responder: Responder) -> None:
    responder.send(responder.body)


def plain_stream(responder: Responder) -> None:
    responder.stream(event(responder.reply))


def on_open_stream(responder: Responder) -> None:
    """HTTP+SSE: the reply goes to the stream that the client opened first."""
    responder.send(b"", status=202)
    responder.run.push(responder.reply)


def primed_stream(responder: Responder) -> None:
    responder.begin()
    responder.more(b"id: %d-0\ndata:\n\n" % (number := time.monotonic_ns()))
    responder.finish(b"id: %d-1\n" % number + event(responder.reply))


def batched_stream(responder: Responder) -> None:
    responder.stream(event([LOG, responder.reply]))


def _cut(data: bytes, *places: int) -> list[bytes]:
    edges = sorted({0, *(place for place in places if 0 < place < len(data)), len(data)})
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def _json_chunked(responder: Responder) -> None:
    responder.begin(JSON)
    for piece in _cut(responder.body, 1, len(responder.body) // 2):
        responder.more(piece)
    responder.finish()


def _json_split(responder: Responder) -> None:
    whole = responder.whole(responder.body)
    for piece in _cut(whole, 20, len(whole) - len(responder.body), len(whole) - 5):
        responder.write(piece)
        time.sleep(_PAUSE_S)


def _json_then_close(responder: Responder) -> None:
    responder.headers["Connection"] = "close"
    plain_json(responder)
    responder.peer.close()


def _until_close(responder: Responder, media_type: str, body: bytes) -> None:
    responder.write(responder.head(200, {"Content-Type": media_type, "Connection": "close"}) + body)
    responder.peer.close()


def _json_respelt(responder: Responder) -> None:
    """Other member order, white space, and escapes where none are needed."""
    text = json.dumps(dict(reversed(responder.reply.items())), indent=1, separators=(" ,", " : "))
    responder.send(text.replace('"nextCursor" : "c', '"nextCursor" : "\\u0063').encode() + b"\n")


def _json_lower_case(responder: Responder) -> None:
    headers = responder.headers | {"Content-Type": JSON, "Content-Length": str(len(responder.body))}
    responder.headers = {name.lower(): value for name, value in headers.items()}
    responder.write(responder.head(200, {}) + responder.body)


def _json_extra_members(responder: Responder) -> None:
    """They come first, and hold names that a search for a substring would take for the real ones."""
    if "result" in responder.reply:
        decoy = {"id": -1, "error": None, "protocolVersion": "none", "nextCursor": None}
        responder.reply["result"] = {
            "_meta": {"com.example/note": decoy},
            "unheardOf": [],
            **responder.reply["result"],
        }
    plain_json(responder)


def _data_lines(responder: Responder) -> bytes:
    return b"".join(
        b"data: %s\n" % line for line in json.dumps(responder.reply, indent=0).encode().splitlines()
    )


def _stream_split(responder: Responder) -> None:
    """One cut falls between a CR and its LF, in the middle of the event."""
    whole = b"data: {\r\ndata: %s\r\n\r\n" % responder.body[1:]
    responder.begin()
    for piece in _cut(whole, 2, whole.index(b"\n"), len(whole) // 2, len(whole) - 2):
        responder.more(piece)
        time.sleep(_PAUSE_S)
    responder.finish()


def _stream_after(preamble: bytes) -> Form:
    def form(responder: Responder) -> None:
        responder.begin()
        responder.more(preamble)
        responder.finish(event(responder.reply))

    return form


JSON_ENCODINGS: dict[str, Form] = {
    "charset": lambda responder: responder.send(responder.body, f"{JSON}; charset=utf-8"),
    "chunked": _json_chunked,
    "split": _json_split,
    "connection-close": _json_then_close,
    "no-length": lambda responder: _until_close(responder, JSON, responder.body),
    "respelt": _json_respelt,
    "lower-case-headers": _json_lower_case,
    "extra-members": _json_extra_members,
}

STREAM_ENCODINGS: dict[str, Form] = {
    "with-length": lambda responder: responder.send(event(responder.reply), f"{STREAM}; charset=utf-8"),
    "no-length": lambda responder: _until_close(responder, STREAM, event(responder.reply)),
    "bare-data": lambda responder: responder.stream(b"data:%s\n\n" % responder.body),
    "comments": lambda responder: responder.stream(
        b": hello\n\n: again\ndata: %s\n: inside\n\n" % responder.body
    ),
    "crlf": lambda responder: responder.stream(event(responder.reply).replace(b"\n", b"\r\n")),
    "cr": lambda responder: responder.stream(event(responder.reply).replace(b"\n", b"\r") + b": end\r"),
    "several-data-lines": lambda responder: responder.stream(_data_lines(responder) + b"\n"),
    "split": _stream_split,
    "notifications-first": _stream_after(event(LOG) * 2),
}

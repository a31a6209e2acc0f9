"""The legal ways to carry a reply."""

import itertools
import json
import time

from hil.mock_server.responder import JSON, STREAM, Turn, event
from hil.mock_server.script import Form
from hil.wire import jsonrpc

LOG = jsonrpc.notification("notifications/message", {"level": "emergency", "data": "a test"})
_PAUSE_S = 0.005  # so that the pieces arrive apart


def plain_json(turn: Turn) -> None:
    turn.send(turn.body)


def plain_stream(turn: Turn) -> None:
    turn.stream(event(turn.reply))


def on_open_stream(turn: Turn) -> None:
    """HTTP+SSE: the reply goes to the stream that the client opened first."""
    turn.send(b"", status=202)
    turn.visit.push(turn.reply)


def primed_stream(turn: Turn) -> None:
    turn.begin()
    turn.more(b"id: %d-0\ndata:\n\n" % (number := time.monotonic_ns()))
    turn.finish(b"id: %d-1\n" % number + event(turn.reply))


def batched_stream(turn: Turn) -> None:
    turn.stream(event([LOG, turn.reply]))


def _cut(data: bytes, *places: int) -> list[bytes]:
    edges = sorted({0, *(place for place in places if 0 < place < len(data)), len(data)})
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def _json_chunked(turn: Turn) -> None:
    turn.begin(JSON)
    for piece in _cut(turn.body, 1, len(turn.body) // 2):
        turn.more(piece)
    turn.finish()


def _json_split(turn: Turn) -> None:
    whole = turn.whole(turn.body)
    for piece in _cut(whole, 20, len(whole) - len(turn.body), len(whole) - 5):
        turn.write(piece)
        time.sleep(_PAUSE_S)


def _json_then_close(turn: Turn) -> None:
    turn.headers["Connection"] = "close"
    plain_json(turn)
    turn.peer.close()


def _until_close(turn: Turn, media_type: str, body: bytes) -> None:
    turn.write(turn.head(200, {"Content-Type": media_type, "Connection": "close"}) + body)
    turn.peer.close()


def _json_respelt(turn: Turn) -> None:
    """Other member order, white space, and escapes where none are needed."""
    text = json.dumps(dict(reversed(turn.reply.items())), indent=1, separators=(" ,", " : "))
    turn.send(text.replace('"nextCursor" : "c', '"nextCursor" : "\\u0063').encode() + b"\n")


def _json_lower_case(turn: Turn) -> None:
    headers = turn.headers | {"Content-Type": JSON, "Content-Length": str(len(turn.body))}
    turn.headers = {name.lower(): value for name, value in headers.items()}
    turn.write(turn.head(200, {}) + turn.body)


def _json_extra_members(turn: Turn) -> None:
    """They come first, and hold names that a search for a substring would take for the real ones."""
    if "result" in turn.reply:
        decoy = {"id": -1, "error": None, "protocolVersion": "none", "nextCursor": None}
        turn.reply["result"] = {"_meta": {"com.example/note": decoy}, "unheardOf": [], **turn.reply["result"]}
    plain_json(turn)


def _data_lines(turn: Turn) -> bytes:
    return b"".join(b"data: %s\n" % line for line in json.dumps(turn.reply, indent=0).encode().splitlines())


def _stream_split(turn: Turn) -> None:
    """One cut falls between a CR and its LF, in the middle of the event."""
    whole = b"data: {\r\ndata: %s\r\n\r\n" % turn.body[1:]
    turn.begin()
    for piece in _cut(whole, 2, whole.index(b"\n"), len(whole) // 2, len(whole) - 2):
        turn.more(piece)
        time.sleep(_PAUSE_S)
    turn.finish()


def _stream_after(preamble: bytes) -> Form:
    def form(turn: Turn) -> None:
        turn.begin()
        turn.more(preamble)
        turn.finish(event(turn.reply))

    return form


JSON_FORMS: dict[str, Form] = {
    "charset": lambda turn: turn.send(turn.body, f"{JSON}; charset=utf-8"),
    "chunked": _json_chunked,
    "split": _json_split,
    "connection-close": _json_then_close,
    "no-length": lambda turn: _until_close(turn, JSON, turn.body),
    "respelt": _json_respelt,
    "lower-case-headers": _json_lower_case,
    "extra-members": _json_extra_members,
}

STREAM_FORMS: dict[str, Form] = {
    "with-length": lambda turn: turn.send(event(turn.reply), f"{STREAM}; charset=utf-8"),
    "no-length": lambda turn: _until_close(turn, STREAM, event(turn.reply)),
    "bare-data": lambda turn: turn.stream(b"data:%s\n\n" % turn.body),
    "comments": lambda turn: turn.stream(b": hello\n\n: again\ndata: %s\n: inside\n\n" % turn.body),
    "crlf": lambda turn: turn.stream(event(turn.reply).replace(b"\n", b"\r\n")),
    "cr": lambda turn: turn.stream(event(turn.reply).replace(b"\n", b"\r") + b": end\r"),
    "several-data-lines": lambda turn: turn.stream(_data_lines(turn) + b"\n"),
    "split": _stream_split,
    "notifications-first": _stream_after(event(LOG) * 2),
}

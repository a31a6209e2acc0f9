"""Legal things that a server does once in a while, each of which asks something of the client."""

import time

from hil.mock_server import encodings
from hil.mock_server.responder import Turn, event
from hil.mock_server.script import Form
from hil.wire.jsonrpc import INVALID_PARAMS, Json

LAST_EVENT = "stream-7:42"


def _answer_as_usual(turn: Turn) -> None:
    (turn.visit.script.form or encodings.plain_json)(turn)


def late(seconds: float) -> Form:
    def twist(turn: Turn) -> None:
        turn.visit.wait(lambda: False, seconds)
        _answer_as_usual(turn)

    return twist


def refuse_handshake(turn: Turn) -> None:
    error = {"code": INVALID_PARAMS, "message": "Unsupported protocol version"}
    turn.reply, turn.headers = {"jsonrpc": "2.0", "id": turn.reply["id"], "error": error}, {}
    _answer_as_usual(turn)


def end_session(turn: Turn) -> None:
    if turn.call.session:
        turn.call.session.ended = True
    turn.refuse(404)


def ask_in_reply(request: Json, seconds: float) -> Form:
    """Sends a request of the server's before the reply, which then waits that long for the answer."""

    def twist(turn: Turn) -> None:
        turn.begin()
        turn.visit.asked.append(request)
        turn.more(event(request))
        turn.visit.wait(lambda: turn.visit.response_to(request) or turn.peer.has_left(), seconds)
        turn.finish(event(turn.reply))

    return twist


def ask_on_stream(request: Json, seconds: float) -> Form:
    """The same on the GET stream, if the client opens one in time."""

    def twist(turn: Turn) -> None:
        visit = turn.visit
        if visit.wait(lambda: visit.streams, seconds / 2):
            visit.asked.append(request)
            visit.push(request)
            visit.wait(lambda: visit.response_to(request), seconds / 2)
        _answer_as_usual(turn)

    return twist


def interrupt(retry_ms: int | None) -> Form:
    """Ends the stream before the reply, which a GET can fetch. Without `retry_ms`, it breaks off."""

    def twist(turn: Turn) -> None:
        turn.visit.resumable[LAST_EVENT] = turn.reply
        turn.begin()
        turn.more(b"id: stream-7:41\n" + event(encodings.LOG))
        last = b"id: %s\n" % LAST_EVENT.encode()
        turn.visit.twisted_at = time.monotonic()
        if retry_ms is None:
            turn.more(last + event(encodings.LOG))
            turn.peer.close()
        else:
            turn.finish(last + b"retry: %d\n" % retry_ms + event(encodings.LOG))

    return twist


def silence(seconds: float) -> Form:
    """No reply, until the client gives up or that time has passed."""

    def twist(turn: Turn) -> None:
        visit = turn.visit

        def gave_up() -> bool:
            cancels = (call.params.get("requestId") for call in visit.after(turn.call))
            return turn.peer.has_left() or visit.finished or turn.call.message["id"] in cancels

        # One that has gone on to other requests may just have left the connection open.
        visit.outwaited = not visit.wait(gave_up, seconds) and not any(
            c.is_work for c in visit.after(turn.call)
        )
        turn.peer.close()

    return twist

"""Legal things that a server does once in a while, each of which asks something of the client."""

import time

from hil.mock_server import encodings
from hil.mock_server.responder import Responder, event
from hil.mock_server.script import Form
from hil.wire.jsonrpc import INVALID_PARAMS, Json

LAST_EVENT = "stream-7:42"


def _answer_as_usual(responder: Responder) -> None:
    (responder.run.script.form or encodings.plain_json)(responder)


def late(seconds: float) -> Form:
    def scenario(responder: Responder) -> None:
        responder.run.wait(lambda: False, seconds)
        _answer_as_usual(responder)

    return scenario


def refuse_handshake(responder: Responder) -> None:
    error = {"code": INVALID_PARAMS, "message": "Unsupported protocol version"}
    responder.reply, responder.headers = {"jsonrpc": "2.0", "id": responder.reply["id"], "error": error}, {}
    _answer_as_usual(responder)


def end_session(responder: Responder) -> None:
    if responder.call.session:
        responder.call.session.ended = True
    responder.refuse(404)


def ask_in_reply(request: Json, seconds: float) -> Form:
    """Sends a request of the server's before the reply, which then waits that long for the answer."""

    def scenario(responder: Responder) -> None:
        responder.begin()
        responder.run.asked.append(request)
        responder.more(event(request))
        responder.run.wait(lambda: responder.run.response_to(request) or responder.peer.has_left(), seconds)
        responder.finish(event(responder.reply))

    return scenario


def ask_on_stream(request: Json, seconds: float) -> Form:
    """The same on the GET stream, if the client opens one in time."""

    def scenario(responder: Responder) -> None:
        run = responder.run
        if run.wait(lambda: run.streams, seconds / 2):
            run.asked.append(request)
            run.push(request)
            run.wait(lambda: run.response_to(request), seconds / 2)
        _answer_as_usual(responder)

    return scenario


def interrupt(retry_ms: int | None) -> Form:
    """Ends the stream before the reply, which a GET can fetch. Without `retry_ms`, it breaks off."""

    def scenario(responder: Responder) -> None:
        responder.run.resumable[LAST_EVENT] = responder.reply
        responder.begin()
        responder.more(b"id: stream-7:41\n" + event(encodings.LOG))
        last = b"id: %s\n" % LAST_EVENT.encode()
        responder.run.scenario_at = time.monotonic()
        if retry_ms is None:
            responder.more(last + event(encodings.LOG))
            responder.peer.close()
        else:
            responder.finish(last + b"retry: %d\n" % retry_ms + event(encodings.LOG))

    return scenario


def silence(seconds: float) -> Form:
    """No reply, until the client gives up or that time has passed."""

    def scenario(responder: Responder) -> None:
        run = responder.run

        def gave_up() -> bool:
            cancels = (call.params.get("requestId") for call in run.after(responder.call))
            return responder.peer.has_left() or run.finished or responder.call.message["id"] in cancels

        # One that has gone on to other requests may just have left the connection open.
        run.outwaited = not run.wait(gave_up, seconds) and not any(
            c.is_work for c in run.after(responder.call)
        )
        responder.peer.close()

    return scenario

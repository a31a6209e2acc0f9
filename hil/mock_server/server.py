"""The scripted server: a lenient Streamable HTTP server that keeps a record, and does as a script says."""

import secrets
import time
from typing import Any
from urllib.parse import urlsplit

from hil.client.transcript import Record
from hil.mock_server import encodings, offerings
from hil.mock_server.client_run import MAX_CALLS, Call, Session, Visit
from hil.mock_server.listener import Listener, Peer, Request
from hil.mock_server.responder import Turn, event
from hil.mock_server.rules import judge_call
from hil.mock_server.script import Script
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE

_REMEMBERED_SESSIONS = 256
_MAX_BATCH = 100
_STREAM_S = 3600.0


class ScriptedServer:
    def __init__(self, host: str, port: int, path: str) -> None:
        self.diverted: tuple[str, int] | None = None  # where new connections are passed on to
        self._path = path.rstrip("/")
        self._sessions: dict[str, Session] = {}
        self._visit = Visit(Script(), Record())
        self._listener = Listener(host, port, self._serve)
        self.port = self._listener.port

    def begin(self, script: Script, record: Record) -> Visit:
        """Ends the present visit, and starts the next."""
        self._visit.end()
        self._visit = Visit(script, record)
        return self._visit

    def rest(self) -> None:
        """Between visits, it serves whoever comes, off the record."""
        self.begin(Script(), Record())

    def close(self) -> None:
        self._visit.end()
        self._listener.close()

    def _serve(self, peer: Peer) -> None:
        if self.diverted:
            peer.splice(self.diverted)
            return
        while not peer.closed and (request := peer.read()):
            self._answer(peer, request)
            if request.problem or "close" in request.headers.get("connection", "").lower():
                peer.close()
        if not peer.closed:
            peer.abort()  # after a FIN, the device would hold memory for minutes, which looks like a leak

    def _answer(self, peer: Peer, request: Request) -> None:
        decoded = jsonrpc.decode(request.body) if request.verb == "POST" else jsonrpc.Decoded({})
        messages = [each if isinstance(each, dict) else {} for each in decoded.members[:_MAX_BATCH]] or [{}]
        calls = [Call(request, message) for message in messages]
        visit = self._visit_of(calls[0])
        with visit.changed:
            for call in calls:
                self._place(visit, call)
                visit.add(call)
                if not visit.over:
                    judge_call(visit, call, decoded)
        turn = Turn(peer, visit, calls[0])
        if not self._admit(turn):
            return
        if request.verb == "GET":
            _open_stream(turn, self._path or "/")
        elif request.verb == "DELETE":
            if turn.call.session:
                turn.call.session.deleted = True
            turn.send(b"")
        elif not any(call.is_request for call in calls):
            turn.send(b"", status=202 if turn.call.message else 400)
        elif isinstance(decoded.value, list):
            turn.send(jsonrpc.encode([_reply(visit, call) for call in calls if call.is_request]))
        else:
            _deliver(turn)

    def _visit_of(self, call: Call) -> Visit:
        """What is left of an earlier conversation, or is not for MCP, gets a visit that nobody reads."""
        visit, request = self._visit, call.request
        named = self._sessions.get(request.headers.get("mcp-session-id", ""))
        left_over = (
            named not in visit.sessions if named else not (visit.sessions or visit.script.from_silence)
        )
        opens = call.method == "initialize" or (visit.script.http_sse and request.verb == "GET")
        ours = request.problem or (self._is_endpoint(request) and (opens or not left_over))
        return visit if ours and len(visit.calls) < MAX_CALLS else Visit(Script(), Record())

    def _is_endpoint(self, request: Request) -> bool:
        try:
            return "/".join(filter(None, urlsplit(request.target).path.split("/"))) == self._path.lstrip("/")
        except ValueError:
            return False

    def _place(self, visit: Visit, call: Call) -> None:
        if call.method == "initialize" and call.is_request and _authorised(visit, call.request):
            asked = call.params.get("protocolVersion")
            revision = visit.script.revision or (asked if asked in HANDSHAKE_REVISIONS else LAST_HANDSHAKE)
            call.session = visit.open_session(call, revision)
            if call.session.id:
                self._sessions[call.session.id] = call.session
            if len(self._sessions) > _REMEMBERED_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        elif call.method != "initialize":
            named = self._sessions.get(call.request.headers.get("mcp-session-id", ""))
            call.session = named or (visit.sessions[-1] if visit.sessions else None)
            call.early = call.session is not None and not call.session.answered

    def _admit(self, turn: Turn) -> bool:
        request, session = turn.call.request, turn.call.session
        if request.problem or turn.call.is_probe:
            turn.refuse(400)
        elif not self._is_endpoint(request):
            turn.refuse(404)
        elif not _authorised(turn.visit, request):
            turn.headers["WWW-Authenticate"] = 'Bearer realm="pytest-mcp-hil"'
            turn.refuse(401)
        elif session and session.ended:
            turn.refuse(404)
        elif request.verb not in ("POST", "GET", "DELETE"):
            turn.refuse(405)
        else:
            return True
        return False


def _authorised(visit: Visit, request: Request) -> bool:
    """Once it has a session, a client is let in without its token, so that this is its only failure."""
    token = visit.script.token
    shown = " ".join([request.target, *request.headers.values()])
    return token is None or bool(visit.sessions) or token in shown


def _deliver(turn: Turn) -> None:
    visit, call, script = turn.visit, turn.call, turn.visit.script
    with visit.changed:
        turn.reply = _reply(visit, call)
        due = call.method == "initialize" if script.twist_handshake else call.is_work
        twist = script.twist if due and visit.twisted is None else None
        if twist:
            visit.twisted, visit.twisted_at = call, time.monotonic()
        awaited = twist is not None or visit.progress_at == call.at
        visit.busy += awaited
    if call.method == "initialize" and call.session and call.session.id:
        turn.headers["Mcp-Session-Id"] = call.session.id
    try:
        special = script.handshake_form if call.method == "initialize" else None
        (twist or special or script.form or encodings.plain_json)(turn)
    finally:
        with visit.changed:
            visit.busy -= awaited
            if awaited:
                visit.progress_at = time.monotonic()


def _open_stream(turn: Turn, path: str) -> None:
    visit, last_event = turn.visit, turn.call.request.headers.get("last-event-id")
    if last_event is not None and visit.resumable:
        turn.stream(b"id: resumed\n" + event(visit.resumable.popitem()[1]))
    elif visit.script.offers_stream or visit.script.http_sse:
        turn.begin()
        if visit.script.http_sse:
            turn.more(b"event: endpoint\ndata: %s?session=1\n\n" % path.encode())
        with visit.changed:
            visit.streams = number = visit.streams + 1

        def ended() -> bool:
            return visit.streams != number or turn.peer.has_left()  # only the newest is served

        while visit.wait(lambda: visit.pushed or ended(), _STREAM_S) and not ended():
            turn.more(event(visit.pushed.pop(0)))
        turn.finish()
    else:
        turn.headers["Allow"] = "POST, DELETE"
        turn.refuse(405)


def _reply(visit: Visit, call: Call) -> Json:
    script, session, method = visit.script, call.session, call.method
    outcome: dict[str, Any]
    if method == "initialize" and session:
        outcome = {"result": offerings.greeting(script, session.revision)}
    elif method in offerings.LISTS:
        outcome = _page(script, call)
    elif (result := offerings.result(script, method, call.params)) is not None:
        outcome = {"result": result}
    else:
        outcome = {"error": {"code": jsonrpc.METHOD_NOT_FOUND, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": call.message["id"], **outcome}


def _page(script: Script, call: Call) -> Json:
    count = offerings.page_count(script, call.method)
    if call.page is None or call.page >= count:
        return {"error": {"code": jsonrpc.INVALID_PARAMS, "message": "Invalid cursor"}}
    result = offerings.page(script, call.method, call.page)
    if call.session and call.page + 1 < count:
        result["nextCursor"] = cursor = script.cursor.replace("{}", "c" + secrets.token_hex(5))
        call.session.cursors[cursor] = call.page + 1
    return {"result": result}

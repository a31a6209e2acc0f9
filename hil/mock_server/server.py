"""The scripted server: a lenient Streamable HTTP server that keeps a record, and does as a script says."""

import secrets
import time
from typing import Any
from urllib.parse import urlsplit

from hil.client.transcript import Transcript
from hil.json_values import as_object
from hil.mock_server import encodings, offerings
from hil.mock_server.client_run import MAX_CALLS, Call, ClientRun, Session
from hil.mock_server.listener import Listener, Peer, Request
from hil.mock_server.responder import Responder, event
from hil.mock_server.rules import judge_call
from hil.mock_server.script import Script
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE

_REMEMBERED_SESSIONS = 256
_MAX_BATCH = 100
_STREAM_S = 3600.0


class ScriptedServer:
    """An MCP server that follows a script, and records what its client does."""

    def __init__(self, host: str, port: int, path: str) -> None:
        self.diverted: tuple[str, int] | None = None  # where new connections are passed on to
        self._path = path.rstrip("/")
        self._sessions: dict[str, Session] = {}
        self._run = ClientRun(Script(), Transcript())
        self._listener = Listener(host, port, self._serve)
        self.port = self._listener.port

    def begin(self, script: Script, transcript: Transcript) -> ClientRun:
        """Ends the present run, and starts the next."""
        self._run.end()
        self._run = ClientRun(script, transcript)
        return self._run

    def rest(self) -> None:
        """Between runs, it serves whoever comes, off the record."""
        self.begin(Script(), Transcript())

    def close(self) -> None:
        self._run.end()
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
        messages = [as_object(each) for each in decoded.members[:_MAX_BATCH]] or [{}]
        calls = [Call(request, message) for message in messages]
        run = self._run_of(calls[0])
        with run.changed:
            for call in calls:
                self._place(run, call)
                run.add(call)
                if not run.over:
                    judge_call(run, call, decoded)
        responder = Responder(peer, run, calls[0])
        if not self._admit(responder):
            return
        if request.verb == "GET":
            _open_stream(responder, self._path or "/")
        elif request.verb == "DELETE":
            if responder.call.session:
                responder.call.session.deleted = True
            responder.send(b"")
        elif not any(call.is_request for call in calls):
            responder.send(b"", status=202 if responder.call.message else 400)
        elif isinstance(decoded.value, list):
            responder.send(jsonrpc.encode([_reply(run, call) for call in calls if call.is_request]))
        else:
            _deliver(responder)

    def _run_of(self, call: Call) -> ClientRun:
        """What is left of an earlier session, or is not for MCP, gets a run that nobody reads."""
        run, request = self._run, call.request
        named = self._sessions.get(request.headers.get("mcp-session-id", ""))
        left_over = named not in run.sessions if named else not (run.sessions or run.script.from_silence)
        opens = call.method == "initialize" or (run.script.http_sse and request.verb == "GET")
        ours = request.problem or (self._is_endpoint(request) and (opens or not left_over))
        return run if ours and len(run.calls) < MAX_CALLS else ClientRun(Script(), Transcript())

    def _is_endpoint(self, request: Request) -> bool:
        try:
            return "/".join(filter(None, urlsplit(request.target).path.split("/"))) == self._path.lstrip("/")
        except ValueError:
            return False

    def _place(self, run: ClientRun, call: Call) -> None:
        if call.method == "initialize" and call.is_request and _authorised(run, call.request):
            asked = call.params.get("protocolVersion")
            revision = run.script.revision or (asked if asked in HANDSHAKE_REVISIONS else LAST_HANDSHAKE)
            call.session = run.open_session(call, revision)
            if call.session.id:
                self._sessions[call.session.id] = call.session
            if len(self._sessions) > _REMEMBERED_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        elif call.method != "initialize":
            named = self._sessions.get(call.request.headers.get("mcp-session-id", ""))
            call.session = named or (run.sessions[-1] if run.sessions else None)
            call.early = call.session is not None and not call.session.answered

    def _admit(self, responder: Responder) -> bool:
        request, session = responder.call.request, responder.call.session
        if request.problem or responder.call.is_probe:
            responder.refuse(400)
        elif not self._is_endpoint(request):
            responder.refuse(404)
        elif not _authorised(responder.run, request):
            responder.headers["WWW-Authenticate"] = 'Bearer realm="pytest-mcp-hil"'
            responder.refuse(401)
        elif session and session.ended:
            responder.refuse(404)
        elif request.verb not in ("POST", "GET", "DELETE"):
            responder.refuse(405)
        else:
            return True
        return False


def _authorised(run: ClientRun, request: Request) -> bool:
    """Once it has a session, a client is let in without its token, so that this is its only failure."""
    token = run.script.token
    shown = " ".join([request.target, *request.headers.values()])
    return token is None or bool(run.sessions) or token in shown


def _deliver(responder: Responder) -> None:
    run, call, script = responder.run, responder.call, responder.run.script
    with run.changed:
        responder.reply = _reply(run, call)
        due = call.method == "initialize" if script.scenario_in_handshake else call.is_work
        scenario = script.scenario if due and run.scenario_call is None else None
        if scenario:
            run.scenario_call, run.scenario_at = call, time.monotonic()
        awaited = scenario is not None or run.progress_at == call.at
        run.busy += awaited
    if call.method == "initialize" and call.session and call.session.id:
        responder.headers["Mcp-Session-Id"] = call.session.id
    try:
        special = script.handshake_form if call.method == "initialize" else None
        (scenario or special or script.form or encodings.plain_json)(responder)
    finally:
        with run.changed:
            run.busy -= awaited
            if awaited:
                run.progress_at = time.monotonic()


def _open_stream(responder: Responder, path: str) -> None:
    run, last_event = responder.run, responder.call.request.headers.get("last-event-id")
    if last_event is not None and run.resumable:
        responder.stream(b"id: resumed\n" + event(run.resumable.popitem()[1]))
    elif run.script.offers_stream or run.script.http_sse:
        responder.begin()
        if run.script.http_sse:
            responder.more(b"event: endpoint\ndata: %s?session=1\n\n" % path.encode())
        with run.changed:
            run.streams = number = run.streams + 1

        def ended() -> bool:
            return run.streams != number or responder.peer.has_left()  # only the newest is served

        while run.wait(lambda: run.pushed or ended(), _STREAM_S) and not ended():
            responder.more(event(run.pushed.pop(0)))
        responder.finish()
    else:
        responder.headers["Allow"] = "POST, DELETE"
        responder.refuse(405)


def _reply(run: ClientRun, call: Call) -> Json:
    script, session, method = run.script, call.session, call.method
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

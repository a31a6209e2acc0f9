"""The rules that watch everything a client sends. They record what they find and never raise."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from hil.mock_server.client_run import CANCELLED, INITIALIZED, Call, ClientRun, Session
from hil.mock_server.offerings import LISTS
from hil.mock_server.responder import JSON, STREAM
from hil.wire import jsonrpc, schemas
from hil.wire.jsonrpc import Decoded, Json
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, OLDEST

Judgement = tuple[str, str, str | None]  # requirement, case, problem

_BATCHING = "2025-03-26"
_DRAFT = "2024-10-07"  # older than the specification, and still known to its SDKs


def judge_call(run: ClientRun, call: Call, decoded: Decoded) -> None:
    if run.script.legal and not call.is_probe:
        for requirement, case, problem in _judgements(run, call, decoded):
            run.transcript.judge(f"client.{requirement}", case, problem)
    elif call.method == CANCELLED and _cancels_initialize(run, call):  # which only a bad server provokes
        run.transcript.judge("client.cancels-own-requests", "initialize", "The client cancelled initialize.")


def _cancels_initialize(run: ClientRun, call: Call) -> bool:
    named = call.params.get("requestId")
    methods = {
        each.method for each in run.calls if each.is_request and jsonrpc.same_id(each.message["id"], named)
    }
    return methods == {"initialize"}


def _unless(kept: object, requirement: str, case: str, problem: str) -> Judgement:
    return requirement, case, None if kept else problem


def _judgements(run: ClientRun, call: Call, decoded: Decoded) -> Iterator[Judgement]:
    request, session = call.request, call.session
    yield _unless(not request.problem, "valid-http", "request", f"Not an HTTP request: {request.problem}.")
    if request.problem or (session and session.revision not in HANDSHAKE_REVISIONS):
        return
    yield from _headers(run, call)
    if request.verb != "POST":
        return
    problem = decoded.utf8_problem or decoded.json_problem or _envelope_problem(call.message)
    yield _unless(not problem, "valid-message", problem or "", f"A POST holds no valid message: {problem}.")
    may_batch = session and session.revision == _BATCHING and call.method != "initialize"
    batched = isinstance(decoded.value, list)
    yield _unless(may_batch or not batched, "single-message", "array", "A POST holds an array of messages.")
    if call.method:
        yield from _order(run, call)
        yield from _params(call)
        if session:
            yield from _references(run, call, session)
    elif not problem:
        known = any(jsonrpc.same_id(call.message.get("id"), asked["id"]) for asked in run.asked)
        case = "another id" if run.asked else "unasked"
        yield _unless(
            known, "response-id", case, "A response carries an id that no request of the server had."
        )


def _headers(run: ClientRun, call: Call) -> Iterator[Judgement]:
    verb, headers, session = call.request.verb, call.request.headers, call.session
    accepted = {entry.partition(";")[0].strip().lower() for entry in headers.get("accept", "").split(",")}
    if wanted := {"POST": [JSON, STREAM], "GET": [STREAM]}.get(verb):
        missing = " or ".join(name for name in wanted if name not in accepted)
        yield _unless(
            not missing, "accept-header", verb, f"The Accept header of a {verb} does not list {missing}."
        )
    if verb == "POST":
        is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == JSON
        yield _unless(is_json, "content-type", verb, f"The Content-Type of a POST is not {JSON}.")
    if token := run.script.token:
        in_url = token in unquote(call.request.target)
        yield _unless(not in_url, "no-token-in-url", "query", "The access token is in the URL.")
    if not session or call.early or call.method == "initialize" or session.ended:
        return
    kind = verb if verb != "POST" else "request" if call.is_request else "notification or response"
    if call.method == "ping" and not any(each.method == INITIALIZED for each in run.calls):
        return  # it may have left before the reply to initialize was read
    if session.id and session.revision > OLDEST:
        given = headers.get("mcp-session-id")
        problem = f"A {kind} has {'no' if given is None else 'a changed'} Mcp-Session-Id header."
        yield _unless(
            given == session.id, "session-header", "missing" if given is None else "changed", problem
        )
    abandoned = verb == "DELETE" and session.steps <= {"initialize", verb}  # with the version unread
    if session.revision >= "2025-06-18" and not abandoned:
        problem = f"A {kind} has no MCP-Protocol-Version header."
        yield _unless("mcp-protocol-version" in headers, "version-header", "missing", problem)


def _envelope_problem(message: Json) -> str | None:
    if message.get("jsonrpc") != "2.0":
        return 'it is not an object with "jsonrpc": "2.0"'
    if "method" not in message:
        return _response_problem(message)
    if not isinstance(method := message["method"], str):
        return "the method is not a string"
    if method.startswith("notifications/"):
        return "a notification has an id" if "id" in message else None
    if (
        "id" in message
        or method in ("initialize", "ping")
        or method.startswith(("tools/", "resources/", "prompts/"))
    ):
        return None if jsonrpc.is_request_id(message.get("id")) else "a request has no string or integer id"
    return None


def _response_problem(message: Json) -> str | None:
    if ("result" in message) == ("error" in message):
        return "it has no method, and not exactly one of result and error"
    if "result" in message:
        return None if isinstance(message["result"], dict) else "the result is not an object"
    code, text = jsonrpc.dig(message, "error", "code"), jsonrpc.dig(message, "error", "message")
    return (
        None if jsonrpc.is_integer(code) and isinstance(text, str) else "the error lacks a code or a message"
    )


def _order(run: ClientRun, call: Call) -> Iterator[Judgement]:
    if run.script.from_silence and call.method != "ping":
        in_turn = call.session or call.method == "initialize"
        yield _unless(in_turn, "initialize-first", "order", f"{call.name} came before initialize.")
    if call.method == "initialize" and isinstance(asked := call.params.get("protocolVersion"), str):
        later = re.fullmatch(r"\d{4}-\d\d-\d\d", asked) and asked > LAST_HANDSHAKE
        problem = f"initialize asks for {asked[:40]!r}, which is no revision of MCP."
        yield _unless(later or asked in (*HANDSHAKE_REVISIONS, _DRAFT), "version-asked", "unknown", problem)
    if call.method == INITIALIZED and call.session:
        earlier = [each for each in run.calls[:-1] if each.session is call.session]
        again = any(each.method == INITIALIZED for each in earlier)
        yield _unless(not again, "initialized-once", "repeated", f"{INITIALIZED} came twice in one session.")
        overtaken = not again and any(each.is_work and not each.early for each in earlier)
        yield _unless(
            not overtaken, "initialized-before-requests", "order", f"A request came before {INITIALIZED}."
        )


def _params(call: Call) -> Iterator[Judgement]:
    revision = call.session.revision if call.session else LAST_HANDSHAKE
    if call.message.get("params", {}) is None:
        problems = [schemas.Problem("params", "is null; leave it out or send an object")]
    else:
        problems = schemas.params_problems(revision, call.method, call.message.get("params"), sender="client")
    if not problems:
        yield "params", call.name, None
    for problem in problems:
        yield "params", f"{call.name} {problem.path}", f"{call.name} {problem.path}: {problem.message}"


def _references(run: ClientRun, call: Call, session: Session) -> Iterator[Judgement]:
    request_id: Any = call.message.get("id")
    if call.is_request and jsonrpc.is_request_id(request_id) and not session.ended:
        fresh = request_id not in session.request_ids or _is_retry(run, call)
        yield _unless(fresh, "unique-ids", "reused", "A request has the id of an earlier one in its session.")
        session.request_ids.add(request_id)
    if call.method in LISTS and isinstance(cursor := call.params.get("cursor"), str) and cursor:
        problem = "A cursor is not one that the server gave out in this session."
        yield _unless(call.page is not None, "cursor-opaque", "changed", problem)
    if call.method == CANCELLED and jsonrpc.is_request_id(named := call.params.get("requestId")):
        sent = (each for each in run.calls if each.is_request and each.method != "initialize")
        known = any(jsonrpc.same_id(each.message["id"], named) for each in sent)
        problem = "A cancellation names initialize, or a request that was never sent."
        yield _unless(known, "cancels-own-requests", "requestId", problem)


def _is_retry(run: ClientRun, call: Call) -> bool:
    """An HTTP library may send a request again whose connection broke."""
    return run.scenario_call is not None and run.scenario_call.message == call.message

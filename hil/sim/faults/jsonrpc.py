"""Mistakes in reading and answering JSON-RPC."""

from typing import Any

from hil.sim import seams
from hil.sim.engine import jsonrpc
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    Json,
    RpcError,
)
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call, Session
from hil.sim.faults import fault
from hil.sim.http.messages import Request, Response

# The requirements that name an error code.
JSONRPC_CODES = [
    "jsonrpc.method-not-found",
    "jsonrpc.parse-error",
    "jsonrpc.invalid-request",
    "jsonrpc.refusal-code",
    "jsonrpc.invalid-params-code",
]
FEATURE_CODES = [
    "tasks.cancel-ended",
    "tasks.unknown-task",
    "tasks.list-invalid-cursor",
    "tasks.forbidden-tool",
    "tasks.required-tool",
    "completion.unknown-prompt",
    "completion.missing-argument",
    "logging.invalid-level",
    "pagination.invalid-cursor",
    "prompts.unknown-prompt",
    "prompts.missing-argument",
    "resources.not-found",
]


@fault("id-kept-in-int32", breaks=["jsonrpc.response-id"])
@seams.outgoing
def id_in_int32(message: Json) -> None:
    """A numeric id saturates at 32 bits, as cJSON's valueint does."""
    if isinstance(message.get("id"), int):
        message["id"] = min(message["id"], 2**31 - 1)


@fault("string-ids-refused", breaks=["jsonrpc.any-id"])
@seams.handler("ping", "server/discover")
async def string_ids_refused(clean: Handler, call: Call) -> Json:
    """A ping whose id is a string is refused."""
    if isinstance(call.id, str):
        raise RpcError(INVALID_REQUEST, "Invalid request: id must be a number")
    return await clean(call)


@fault("missing-id-becomes-zero", breaks=["jsonrpc.unreadable-id"])
@seams.outgoing
def zero_for_no_id(message: Json) -> None:
    """The error for unreadable input has the id 0."""
    if "error" in message and message["id"] is None:
        message["id"] = 0


@fault("notification-told-by-name", breaks=["jsonrpc.request-answered", "jsonrpc.null-id"])
@seams.incoming
def notification_by_name(message: Json, session: Session) -> None:
    """A null id, or a method under notifications/, makes a request a notification."""
    if message.get("id") is None or str(message.get("method")).startswith("notifications/"):
        message.pop("id", None)


@fault(
    "everything-answered",
    breaks=["jsonrpc.notification-unanswered", "jsonrpc.response-unanswered"],
    also=["http.refusal-status"],
    revision=NOV_2025,
)
@seams.wrap("engine.answer_message")
async def everything_answered(clean: Any, message: Any, *context: Any) -> Any:
    """Whatever has no handler gets "method not found", even a notification or a response."""
    replies = await clean(message, *context)
    if not isinstance(message, dict):
        return replies
    is_request = "id" in message and "method" in message  # with no reply, it was cancelled
    if replies or is_request or message.get("method") in seams.device().engine.listeners:
        return replies
    return [RpcError(jsonrpc.METHOD_NOT_FOUND, "Method not found").response(message.get("id", 0))]


@fault("one-code-for-all-errors", breaks=JSONRPC_CODES, also=FEATURE_CODES)
@seams.outgoing
def one_code(message: Json) -> None:
    """Every error has the code -32603."""
    if "error" in message:
        message["error"]["code"] = INTERNAL_ERROR


@fault("method-matched-by-prefix", breaks=["jsonrpc.method-not-found"])
@seams.incoming
def method_by_prefix(message: Json, session: Session) -> None:
    """Any method that starts with ping or server/discover is taken for it, as with strncmp."""
    for known in ("ping", "server/discover"):
        if str(message.get("method")).startswith(known):
            message["method"] = known


@fault("parser-stops-at-first-value", breaks=["jsonrpc.parse-error"])
@seams.parsing
def trailing_junk_ignored(clean: seams.Parse, data: bytes) -> Any:
    """What follows the first JSON value is ignored, as by cJSON_Parse."""
    try:
        return clean(data)
    except RpcError:
        return clean(data[: data.rfind(b"}") + 1])


@fault("version-member-ignored", breaks=["jsonrpc.invalid-request"])
@seams.incoming
def version_ignored(message: Json, session: Session) -> None:
    """The jsonrpc member is never looked at."""
    message["jsonrpc"] = "2.0"


@fault("keys-in-any-case", breaks=["jsonrpc.case-sensitive", "jsonrpc.params-case"])
@seams.incoming
def keys_in_any_case(message: Json, session: Session) -> None:
    """Upper-case keys match, as with cJSON_GetObjectItem."""
    for members in (message, message.get("params")):
        if isinstance(members, dict):
            members |= {key.lower(): value for key, value in members.items() if key.isupper()}


@fault("method-found-by-search", breaks=["jsonrpc.any-spelling"])
@seams.parsing
def method_by_search(clean: seams.Parse, data: bytes) -> Any:
    """The method is found by searching the text for "method":, as with strstr."""
    payload = clean(data)
    if isinstance(payload, dict) and "method" in payload and b'"method":' not in data:
        raise RpcError(INVALID_REQUEST, "Invalid request: no method")
    return payload


@fault("bad-params-succeed", breaks=["jsonrpc.invalid-params"])
@seams.error("tools/call")
def bad_params_succeed(error: RpcError, call: Call) -> Json | None:
    """A tools/call that names no tool gets an empty success."""
    return None if "name" in call.params else {"content": []}


@fault("ping-takes-no-params", breaks=["jsonrpc.params-optional"])
@seams.wrap("engine.check_envelope")
def ping_takes_no_params(clean: Any, message: Any) -> None:
    """A ping with params is refused, even with empty ones."""
    clean(message)
    if message["method"] == "ping" and "params" in message:
        raise RpcError(INVALID_PARAMS, "Invalid params")


@fault(
    "unknown-params-refused",
    breaks=["general.unknown-members"],
    also=["tasks.undeclared-ignored", "compat.opening"],
)
@seams.handler("tools/list")
async def unknown_params_refused(clean: Handler, call: Call) -> Json:
    """tools/list refuses any member of params but cursor."""
    if call.params.keys() - {"cursor", "_meta" if call.session.stateless else ""}:
        raise RpcError(INVALID_PARAMS, "Invalid params: unknown member")
    return await clean(call)


@fault("reserved-meta-must-be-text", breaks=["general.meta-reserved"], revision=NOV_2025)
@seams.handler("ping")
async def reserved_meta_is_text(clean: Handler, call: Call) -> Json:
    """Every reserved _meta key is taken to hold a string."""
    meta = call.params.get("_meta", {})
    for key in meta:
        if key.startswith("io.modelcontextprotocol"):
            jsonrpc.required(meta, key, str)
    return await clean(call)


@fault("ping-says-pong", breaks=["ping.empty-result"])
@seams.result("ping")
def pong(result: Json, call: Call) -> None:
    """The result of ping is not empty."""
    result["pong"] = True


@fault(
    "unreadable-input-dropped",
    breaks=["robustness.odd-input", "robustness.extreme-input"],
    also=["jsonrpc.parse-error", "http.never-swallowed"],
)
@seams.http_response
def unreadable_dropped(response: Response, request: Request) -> None:
    """What the parser cannot take is accepted with 202, and never answered."""
    if response.status == 413 or b"%d" % PARSE_ERROR in response.body:
        response.status, response.body = 202, b""

"""Malformed messages, which the rules report in whichever test they turn up."""

from typing import Any

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import JUN_2025, NOV_2025
from hil.sim.engine.session import Call, Session
from hil.sim.faults import fault
from hil.sim.faults.jsonrpc import FEATURE_CODES, JSONRPC_CODES
from hil.sim.http.messages import JSON, Request, Response

PING = ["ping.empty-result"]
AN_ERROR = ["jsonrpc.method-not-found"]
EVERY_TOOL = ["general.schemas-valid"]


@fault(
    "replies-in-latin-1",
    breaks=["jsonrpc.utf8"],
    also=["tasks.client-cursors-opaque", "jsonrpc.response-id", "progress.known-token", "reference.echo"],
    seen_by=["jsonrpc.response-id"],
)
@seams.outgoing_bytes
def latin_1(data: bytes) -> bytes:
    """An é goes out as one Latin-1 byte."""
    return data.replace("é".encode(), b"\xe9")


@fault("terminator-sent", breaks=["jsonrpc.valid-json"], seen_by=PING)
@seams.outgoing_bytes
def terminator_sent(data: bytes) -> bytes:
    """The NUL that ends the C string is sent too."""
    return data + b"\0"


@fault("version-member-left-out", breaks=["jsonrpc.envelope"], seen_by=PING)
@seams.outgoing
def version_left_out(message: Json) -> None:
    """Messages have no jsonrpc member."""
    del message["jsonrpc"]


@fault("null-error-beside-result", breaks=["jsonrpc.result-xor-error"], seen_by=PING)
@seams.outgoing
def null_error(message: Json) -> None:
    """A result comes with "error": null, as in JSON-RPC 1.0."""
    if "result" in message:
        message["error"] = None


@fault("error-code-in-quotes", breaks=["jsonrpc.error-object"], seen_by=AN_ERROR)
@seams.outgoing
def code_in_quotes(message: Json) -> None:
    """An error's code is a string."""
    if "error" in message:
        message["error"]["code"] = str(message["error"]["code"])


@fault(
    "home-made-errors",
    breaks=["jsonrpc.reserved-codes", "jsonrpc.error-message-concise"],
    also=[*JSONRPC_CODES, *FEATURE_CODES],
    seen_by=AN_ERROR,
)
@seams.outgoing
def home_made_errors(message: Json) -> None:
    """Errors have an unassigned code, and a backtrace in their message."""
    if "error" in message:
        message["error"] = {"code": -32604, "message": "Failed\nBacktrace: 0x42008a1c\n0x42008b20"}


@fault("ping-answered-twice", breaks=["jsonrpc.one-response"], seen_by=PING, revision=NOV_2025)
@seams.outgoing
def answered_twice(message: Json) -> list[Json] | None:
    """An empty result is sent twice."""
    return [message, message] if message.get("result") == {} else None


@fault("reply-wrapped-in-array", breaks=["batch.not-sent"], seen_by=PING)
@seams.wrap("engine.encode")
def wrapped_in_array(clean: Any, payload: Any) -> Any:
    """A single message goes out as a batch of one."""
    return clean(payload if isinstance(payload, list) else [payload])


@fault("server-request-id-constant", breaks=["jsonrpc.server-request-id"], seen_by=EVERY_TOOL)
@seams.wrap("firmware.requests.new_id")
def constant_id(clean: Any, session: Session) -> int:
    """All of the server's requests have the id 1."""
    return 1


@fault("server-info-without-version", breaks=["schema.result"], seen_by=PING, revision=NOV_2025)
@seams.result("initialize")
def no_server_version(result: Json, call: Call) -> None:
    """serverInfo has no version."""
    del result["serverInfo"]["version"]


@fault(
    "sloppy-notifications",
    breaks=["schema.params", "jsonrpc.notification-no-id"],
    seen_by=EVERY_TOOL,
    revision=NOV_2025,
)
@seams.outgoing
def sloppy_notifications(message: Json) -> None:
    """Notifications have every member: a null id, and null params if there are none."""
    if "id" not in message:
        message["id"] = None
        message.setdefault("params", None)


@fault("undeclared-list-change", breaks=["lifecycle.negotiated-only"], revision=JUN_2025, seen_by=PING)
@seams.result("initialize", "ping")
def undeclared_list_change(result: Json, call: Call) -> None:
    """A change of the tools is announced, though listChanged is not declared."""
    if "capabilities" in result:
        result["capabilities"]["tools"] = {}
    else:
        seams.device().engine.notify(call, "notifications/tools/list_changed", {})


@fault(
    "unagreed-notifications",
    breaks=["lifecycle.version-respected", "jsonrpc.reserved-methods"],
    also=["schema.params"],
    revision=JUN_2025,
    seen_by=PING,
)
@seams.result("ping")
def unagreed_notifications(result: Json, call: Call) -> None:
    """Notifications are sent that the revision and JSON-RPC rule out."""
    for method in ("notifications/tasks/status", "rpc.heartbeat"):
        seams.device().engine.notify(call, method, {})


@fault("reply-as-html", breaks=["http.reply-content-type"], seen_by=PING, revision=NOV_2025)
@seams.http_response
def reply_as_html(response: Response, request: Request) -> None:
    """The reply to a ping keeps the HTTP server's default type, text/html."""
    if b'"ping"' in request.body and response.headers.get("Content-Type") == JSON:
        response.headers["Content-Type"] = "text/html"


@fault(
    "tools-ignore-conventions",
    breaks=[
        "general.meta-keys",
        "general.meta-reverse-dns",
        "general.icon-uri",
        "general.schema-recommended-dialect",
    ],
    seen_by=PING,
)
@seams.result("tools/list")
def conventions_ignored(result: Json, call: Call) -> None:
    """Tools have ill-named _meta keys, an icon on plain HTTP and a draft-07 schema."""
    for tool in result["tools"]:
        tool["_meta"] = {"_pin number": 4, "example.com/pin": 4}
        tool["icons"] = [{"src": "http://device.invalid/icon.png"}]
        tool["inputSchema"]["$schema"] = "http://json-schema.org/draft-07/schema#"


@fault("form-schema-invalid", breaks=["general.schemas-valid"])
@seams.question
def form_schema_invalid(message: Json) -> None:
    """An elicitation's schema lists each required property twice."""
    if message.get("method") == "elicitation/create":
        message["params"]["requestedSchema"]["required"] *= 2

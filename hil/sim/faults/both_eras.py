"""Mistakes against requirements of both eras, in the shape that they take in 2026-07-28."""

import asyncio
from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import PREFIX, Call
from hil.sim.faults import fault
from hil.sim.faults.batches import always_an_array
from hil.sim.faults.cancellation import cancelled_call_answered
from hil.sim.faults.jsonrpc import everything_answered
from hil.sim.faults.messages import sloppy_notifications
from hil.sim.faults.progress import progress_after_response
from hil.sim.faults.resources import methods_missing
from hil.sim.http.messages import Request, Response
from hil.sim.http.streams import Event, Stream

DISCOVERY = ["discover.implemented"]

fault("templates-list-missing", breaks=["resources.templates-list"], revision=JUL_2026)(methods_missing)
fault(
    "notifications-with-ids", breaks=["jsonrpc.notification-no-id"], seen_by=["tools.call"], revision=JUL_2026
)(sloppy_notifications)

# Over HTTP these do not show in this revision, where each request has a stream or a status of its own.
for name, broken, install in (
    ("empty-batch-gets-an-array", "batch.empty", always_an_array),
    ("late-progress-on-a-socket", "progress.stops", progress_after_response),
    ("cancelled-call-answered-on-a-socket", "cancellation.no-response", cancelled_call_answered),
    ("notification-answered-on-a-socket", "jsonrpc.notification-unanswered", everything_answered),
):
    fault(name, breaks=[broken], revision=JUL_2026, transport="websocket")(install)


@fault(
    "capabilities-remembered",
    breaks=["lifecycle.negotiated-only"],
    also=["async.needs-extension", "async.declared-clients-only"],
    seen_by=["stateless.missing-capability"],
    revision=JUL_2026,
)
def capabilities_remembered(device: Device) -> None:
    """Keeps each capability that any request has declared."""
    seen: Json = {}

    def merged(clean: Callable[[Json], Json], meta: Json) -> Json:
        seen.update(clean(meta))
        return seen

    seams.wrap("engine.stateless.client_capabilities")(merged)(device)


@fault("log-level-unchecked", breaks=["logging.invalid-level", "logging.level-respected"], revision=JUL_2026)
@seams.wrap("engine.stateless.log_level")
def log_level_unchecked(clean: Callable[[Json], str | None], meta: Json) -> str | None:
    """Any logLevel turns on all messages."""
    return "debug" if f"{PREFIX}logLevel" in meta else None


@fault("log-level-notice-unknown", breaks=["logging.set-level"], revision=JUL_2026)
@seams.wrap("engine.stateless.log_level")
def notice_unknown(clean: Callable[[Json], str | None], meta: Json) -> str | None:
    """Refuses the logLevel notice, which esp_log does not have."""
    if (level := clean(meta)) == "notice":
        raise RpcError(INVALID_PARAMS, "Unknown level")
    return level


@fault("elicitation-modes-forgotten", breaks=["elicitation.mode-declared"], revision=JUL_2026)
@seams.wrap("engine.stateless.client_capabilities")
def modes_forgotten(clean: Callable[[Json], Json], meta: Json) -> Json:
    """Notes that the client can elicit, but not in which modes."""
    return {name: {} if name == "elicitation" else each for name, each in clean(meta).items()}


@fault("only-discover-needs-a-token", breaks=["auth.every-request"], variant="bearer", revision=JUL_2026)
@seams.wrap("auth.authenticate")
def only_discover_needs_a_token(clean: Callable[[Request], str | None], request: Request) -> str | None:
    """Checks the token where it used to for the handshake, and nowhere else."""
    return None if request.headers.get("Mcp-Method", "").endswith("/list") else clean(request)


@fault("declined-form-awaited", breaks=["elicitation.refused"], revision=JUL_2026)
@seams.stateless_handler("tools/call")
async def declined_form_awaited(clean: Handler, call: Call) -> Json:
    """A retry that declines a form is never answered."""
    if any(each.get("action") == "decline" for each in call.params.get("inputResponses", {}).values()):
        await asyncio.Event().wait()
    return await clean(call)


@fault("discovery-as-html", breaks=["http.reply-content-type"], seen_by=DISCOVERY, revision=JUL_2026)
@seams.http_response
def discovery_as_html(response: Response, request: Request) -> None:
    """The reply to server/discover keeps the HTTP server's default type, text/html."""
    if request.headers.get("Mcp-Method") == "server/discover":
        response.headers["Content-Type"] = "text/html"


@fault("discovery-answered-twice", breaks=["jsonrpc.one-response"], seen_by=DISCOVERY, revision=JUL_2026)
@seams.outgoing
def answered_twice(message: Json) -> list[Json] | None:
    """The result of server/discover is sent twice."""
    return [message, message] if "supportedVersions" in message.get("result", {}) else None


@fault("unknown-reserved-key-refused", breaks=["general.meta-reserved"], revision=JUL_2026)
@seams.stateless_handler()
async def unknown_reserved_key(clean: Handler, call: Call) -> Json:
    """Refuses a reserved _meta key that it does not know."""
    if any(key.startswith("io.modelcontextprotocol.") for key in call.params["_meta"]):
        raise RpcError(INVALID_PARAMS, "Unknown key in _meta")
    return await clean(call)


@fault(
    "notifications-of-old",
    breaks=["schema.params", "lifecycle.version-respected", "jsonrpc.reserved-methods"],
    seen_by=DISCOVERY,
    revision=JUL_2026,
)
@seams.stateless_result("server/discover")
def notifications_of_old(result: Json, call: Call) -> None:
    """Sends progress with no params, a notification of 2025-11-25, and one that JSON-RPC rules out."""
    for method in ("notifications/progress", "notifications/tasks/status", "rpc.heartbeat"):
        seams.device().engine.notify(call, method, {})


@fault(
    "progress-buffer-not-cleared", breaks=["stream.post-related"], also=["progress.stops"], revision=JUL_2026
)
def progress_buffer_not_cleared(device: Device) -> None:
    """The last progress of one call is sent again on the stream of the next that reports any."""
    latest: list[tuple[Call, Json]] = []

    def notify(clean: Callable[[Call, str, Json], None], call: Call, method: str, params: Json) -> None:
        if method == "notifications/progress":
            if latest and latest[0][0] is not call:
                clean(call, method, latest[0][1])
            latest[:] = [(call, params)]
        clean(call, method, params)

    seams.wrap("engine.notify")(notify)(device)


@fault(
    "cancellation-breaks-the-connection",
    breaks=["cancellation.invalid-ignored", "cancellation.race"],
    revision=JUL_2026,
    transport="websocket",
)
def cancellation_breaks_the_connection(device: Device) -> None:
    """After a cancellation that names no running request, the connection gets only errors."""
    broken: list[object] = []

    async def cancelled(clean: Handler, call: Call) -> Json:
        broken.append(None if call.session.in_flight else call.channel)
        return await clean(call)

    async def serve(clean: Handler, call: Call) -> Json:
        if call.channel in broken:
            raise RpcError(INTERNAL_ERROR, "Unknown request")
        return await clean(call)

    seams.handler("notifications/cancelled")(cancelled)(device)
    seams.stateless_handler()(serve)(device)


@fault("events-named-mcp", breaks=["stream.event-type"], revision=JUL_2026)
@seams.sse_event
def events_named_mcp(event: Event, stream: Stream) -> None:
    """The acknowledgement of a subscription comes in an event of the type mcp."""
    if b"subscriptions/acknowledged" in (event.data or b""):
        event.name = "mcp"


@fault("second-stream-loses-its-response", breaks=["stream.carries-response"], revision=JUL_2026)
def second_stream_loses_its_response(device: Device) -> None:
    """While two calls report progress at once, the stream of the later one ends without its response."""
    running: list[Call] = []

    async def serve(clean: Handler, call: Call) -> Json:
        running.append(call)
        second = len(running) > 1
        try:
            result = await clean(call)
            await asyncio.sleep(0.05)
        finally:
            running.remove(call)
        if second:
            raise asyncio.CancelledError
        return result

    seams.stateless_handler("tools/call")(serve)(device)

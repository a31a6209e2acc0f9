"""Features that checks could lean on, and that much real firmware lacks."""

from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError
from hil.sim.engine.resources import Resource
from hil.sim.engine.revisions import JUL_2026, NOV_2025
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.http.messages import EVENT_STREAM, Request, Response

_BUFFER_BYTES = 65536


@fault("no-ping", breaks=["ping.empty-result"], revision=NOV_2025)
def no_ping(device: Device) -> None:
    """There is no handler for ping."""
    del device.engine.handlers["ping"]


@fault("ping-gets-empty-stream", breaks=["ping.empty-result"], revision=NOV_2025)
@seams.http_response
def ping_gets_empty_stream(response: Response, request: Request) -> None:
    """A ping is answered with an event stream that ends with nothing in it."""
    if b'"method":"ping"' in request.body and b'"result"' in response.body:
        response.headers["Content-Type"], response.body = EVENT_STREAM, b""


@fault("string-ids-dropped", breaks=["jsonrpc.any-id"], revision=NOV_2025, transport="websocket")
@seams.wrap("engine.answer_message")
async def string_ids_dropped(clean: Any, message: Any, *context: Any) -> Any:
    """A request whose id is a string gets no reply."""
    dropped = isinstance(message, dict) and "method" in message and isinstance(message.get("id"), str)
    return [] if dropped else await clean(message, *context)


@fault(
    "meta-refused",
    breaks=["general.unknown-members", "progress.token-accepted"],
    revision=NOV_2025,
    transport="websocket",
)
@seams.handler()
async def meta_refused(clean: Handler, call: Call) -> Json:
    """Any request with _meta is refused."""
    if isinstance(call.params, dict) and "_meta" in call.params:
        raise RpcError(INVALID_PARAMS, "Invalid params: unknown member")
    return await clean(call)


@fault("large-resource-unanswered", breaks=["jsonrpc.request-answered"], seen_by=["resources.read"])
def large_resource_unanswered(device: Device) -> None:
    """The first resource has 70 KB, which is more than the reply buffer, so its response is empty."""
    log = Resource("device://log", "log", "text/plain", lambda: {"text": "x" * 70_000})
    device.firmware.resources.all.insert(0, log)

    def drop_if_large(response: Response, request: Request) -> None:
        if b"device://log" in request.body and len(response.body) > _BUFFER_BYTES:
            response.body = b""

    seams.http_response(drop_if_large)(device)


@fault("every-tool-fails", breaks=["tools.call"])
@seams.wrap("firmware.tools.run")
async def every_tool_fails(clean: Any, *arguments: Any) -> Json:
    """Every tool answers with error -32603."""
    raise RpcError(INTERNAL_ERROR, "Internal error")


@fault(
    "initialize-gets-stateless-version",
    breaks=["discover.initialize-names-versions"],
    revision=JUL_2026,
    also=["discover.handshake-kept"],
)
def initialize_gets_stateless_version(device: Device) -> None:
    """It speaks only 2026-07-28, yet accepts initialize and answers with that version."""
    engine = device.engine
    engine.revisions = [JUL_2026]

    async def dispatch(clean: Handler, call: Call) -> Json:
        if call.method != "initialize":
            return await clean(call)
        return {"protocolVersion": JUL_2026, "capabilities": {}, "serverInfo": engine.server_info}

    seams.handler()(dispatch)(device)
    seams.wrap("http.stateless.claims")(lambda clean, r: b'"initialize"' not in r.body and clean(r))(device)

"""Mistakes in the handshake and in the order of a session."""

from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Json, RpcError
from hil.sim.engine.revisions import HANDSHAKE_REVISIONS, NOV_2024
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.http.messages import Request, Response
from hil.sim.http.streamable import SESSION_HEADER


@fault(
    "client-capabilities-refused",
    breaks=["lifecycle.initialize", "lifecycle.unknown-capabilities"],
    also=["compat.opening"],
)
@seams.handler("initialize")
async def capabilities_refused(clean: Handler, call: Call) -> Json:
    """initialize fails if the client declares any capability."""
    if call.params.get("capabilities"):
        raise RpcError(INVALID_PARAMS, "Unsupported capability")
    return await clean(call)


@fault("unknown-version-refused", breaks=["lifecycle.version-fallback"])
@seams.wrap("engine.negotiate")
def unknown_version_refused(clean: Any, requested: str) -> str:
    """An unknown version gets an error, not another version."""
    if requested not in HANDSHAKE_REVISIONS:
        raise RpcError(INVALID_PARAMS, "Unsupported protocol version")
    return requested


@fault("any-version-echoed", breaks=["lifecycle.version-fallback"])
@seams.result("initialize")
def any_version_echoed(result: Json, call: Call) -> None:
    """Whatever version the client asks for comes back."""
    result["protocolVersion"] = call.params["protocolVersion"]


@fault("version-index-zero-means-none", breaks=["lifecycle.version-echo", "lifecycle.version-latest"])
@seams.wrap("engine.negotiate")
def index_zero_means_none(clean: Any, requested: str) -> str:
    """Finding the oldest version counts as not found, and finding none picks the oldest."""
    if requested == NOV_2024:
        return HANDSHAKE_REVISIONS[-1]
    return requested if requested in HANDSHAKE_REVISIONS else NOV_2024


@fault("roots-asked-during-initialize", breaks=["lifecycle.quiet-until-initialized"])
@seams.result("initialize")
def roots_asked_early(result: Json, call: Call) -> None:
    """roots/list is sent as soon as the client declares roots."""
    if "roots" in call.session.client_capabilities:
        request = {"jsonrpc": "2.0", "id": "early", "method": "roots/list"}
        seams.device().engine.send(request, call.session, call.channel)


@fault("ping-needs-initialized", breaks=["lifecycle.early-ping"])
@seams.handler("ping")
async def ping_needs_initialized(clean: Handler, call: Call) -> Json:
    """A ping is refused until notifications/initialized has come."""
    if not call.session.ready:
        raise RpcError(INVALID_REQUEST, "Not initialized")
    return await clean(call)


@fault(
    "handshake-errors-dropped",
    breaks=["lifecycle.early-request", "lifecycle.second-initialize", "lifecycle.bad-initialize"],
    also=["session.missing-id"],
)
@seams.http_response
def handshake_errors_dropped(response: Response, request: Request) -> None:
    """A request that does not fit the handshake is accepted with 202, and never answered."""
    failed_initialize = b'"initialize"' in request.body and b'"error"' in response.body
    is_early = SESSION_HEADER not in request.headers and b'/list"' in request.body
    if failed_initialize or (is_early and response.status == 400):
        response.status, response.body = 202, b""


@fault("first-call-after-boot-fails", breaks=["lifecycle.cold-boot"])
def first_call_fails(device: Device) -> None:
    """The first tools/call after a boot fails, and sets up what later ones need."""
    clean = device.engine.handlers["tools/call"]

    async def first(call: Call) -> Json:
        device.engine.handlers["tools/call"] = clean
        raise RpcError(INTERNAL_ERROR, "Not ready")

    device.engine.handlers["tools/call"] = first


@fault("timeout-without-cancellation", breaks=["lifecycle.timeout-cancels"])
@seams.outgoing
def no_cancellation(message: Json) -> list[Json] | None:
    """The server gives up on its own request and does not say so."""
    return [] if message.get("method") == "notifications/cancelled" else None

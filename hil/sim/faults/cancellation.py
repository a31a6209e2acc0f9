"""Mistakes in cancelling requests."""

import asyncio
import dataclasses
from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, Json, RpcError
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call, Session
from hil.sim.engine.tasks import REQUEST_CANCELLED
from hil.sim.faults import fault
from hil.sim.http.messages import Request, Response

CANCELLED = "notifications/cancelled"


@fault("cancelled-call-answered", breaks=["cancellation.no-response"], revision=NOV_2025)
@seams.handler("tools/call")
async def cancelled_call_answered(clean: Handler, call: Call) -> Json:
    """A cancelled call is stopped, and answered with an error."""
    try:
        return await clean(call)
    except asyncio.CancelledError:
        raise RpcError(REQUEST_CANCELLED, "Cancelled") from None


@fault(
    "unknown-cancellation-refused",
    breaks=["cancellation.invalid-ignored"],
    transport="streamable-http",
    revision=NOV_2025,
)
@seams.http_response
def unknown_cancellation_refused(response: Response, request: Request) -> None:
    """A cancellation gets HTTP 500 when no request is running."""
    idle = not any(session.in_flight for session in seams.device().engine.sessions)
    if idle and CANCELLED.encode() in request.body:
        response.status = 500


@fault("cancellation-stops-everything", breaks=["cancellation.invalid-ignored"], revision=NOV_2025)
@seams.handler(CANCELLED)
async def cancellation_stops_everything(clean: Handler, call: Call) -> Json:
    """One flag serves all cancellations, so any of them stops whatever runs."""
    for job in call.session.in_flight.values():
        job.cancel()
    return {}


@fault(
    "cancellation-crosses-sessions",
    breaks=["cancellation.invalid-ignored"],
    transport="streamable-http",
    revision=NOV_2025,
)
@seams.handler(CANCELLED)
async def cancellation_crosses_sessions(clean: Handler, call: Call) -> Json:
    """Running requests are looked up by id alone, so one session can cancel another's."""
    for session in seams.device().engine.sessions:
        await clean(dataclasses.replace(call, session=session))
    return {}


@fault(
    "late-cancellation-hits-next",
    breaks=["cancellation.race"],
    also=["cancellation.invalid-ignored"],
    revision=NOV_2025,
)
def late_cancellation_hits_next(device: Device) -> None:
    """A cancellation that comes too late leaves its flag set, which fails the next request."""
    flagged: set[Session] = set()

    async def cancelled(clean: Handler, call: Call) -> Json:
        if not call.session.in_flight:
            flagged.add(call.session)
        return await clean(call)

    async def dispatch(clean: Handler, call: Call) -> Json:
        if call.session in flagged:
            flagged.remove(call.session)
            raise RpcError(INTERNAL_ERROR, "Cancelled")
        return await clean(call)

    seams.handler(CANCELLED)(cancelled)(device)
    seams.handler()(dispatch)(device)


@fault("cancels-wrong-id", breaks=["cancellation.own-requests-only"])
@seams.wrap("engine.notify")
def cancels_wrong_id(clean: Callable[..., None], call: Call, method: str, params: Json) -> None:
    """On a timeout, the server cancels the client's tool call in place of its own request."""
    clean(call, method, params | {"requestId": call.id} if method == CANCELLED else params)


@fault("cancels-without-id", breaks=["cancellation.names-request"])
@seams.outgoing
def cancels_without_id(message: Json) -> None:
    """The server's cancellations give only a reason."""
    if message.get("method") == CANCELLED:
        del message["params"]["requestId"]


@fault("late-response-ends-session", breaks=["cancellation.late-response"])
@seams.wrap("engine.take_response")
def late_response_ends_session(clean: Callable[..., None], response: Json, session: Session) -> None:
    """A response that is no longer awaited counts as a protocol error, which undoes the handshake."""
    if response.get("id") not in session.awaited:
        session.negotiated = False
    clean(response, session)

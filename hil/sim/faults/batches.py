"""Mistakes in serving batches."""

import functools
from typing import Any

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import MAR_2025
from hil.sim.engine.session import Session
from hil.sim.faults import fault
from hil.sim.http.messages import Request, Response

batch_fault = functools.partial(fault, revision=MAR_2025)


@batch_fault("batches-refused", breaks=["batch.accepted"])
@seams.wrap("engine.accepts_batch")
def refused(clean: Any, session: Session) -> bool:
    """Batches are refused in the revision that requires them."""
    return False


async def _first_member_only(clean: Any, payload: Any, *context: Any) -> Any:
    """Only the first member of a batch is served, as if it had come alone."""
    return await clean(payload[0] if isinstance(payload, list) and payload else payload, *context)


first_member_only = seams.wrap("engine.answer")(_first_member_only)
batch_fault(
    "batch-cut-to-first",
    breaks=["batch.each-answered", "batch.array-reply", "batch.invalid-member"],
    also=["batch.accepted"],
)(first_member_only)
fault("optional-batch-cut-to-first", breaks=["batch.served-or-refused"])(first_member_only)


@batch_fault("batch-always-gets-an-array", breaks=["batch.no-empty-array", "batch.empty"])
@seams.wrap("engine.answer")
async def always_an_array(clean: Any, payload: Any, *context: Any) -> Any:
    """The array of responses is sent even if nothing was put in it."""
    replies = await clean(payload, *context) if payload != [] else []
    return replies or ([[]] if isinstance(payload, list) else [])


@batch_fault("batch-answers-notifications", breaks=["batch.notifications-unanswered"])
@seams.wrap("engine.answer")
async def notifications_answered(clean: Any, payload: Any, *context: Any) -> Any:
    """Each member of a batch gets a response, with a null id if it has none."""
    replies = await clean(payload, *context)
    if not (isinstance(payload, list) and replies and isinstance(replies[0], list)):
        return replies
    filler: Json = {"jsonrpc": "2.0", "id": None, "result": {}}
    return [replies[0] + [filler] * (len(payload) - len(replies[0]))]


@batch_fault(
    "refused-batch-dropped",
    breaks=["batch.unparsable", "batch.initialize"],
    also=["batch.empty", "robustness.extreme-input"],
)
@seams.http_response
def refused_batch_dropped(response: Response, request: Request) -> None:
    """A batch that cannot be served is accepted with 202, and never answered."""
    if request.body.startswith(b"[") and response.status == 400:
        response.status, response.body = 202, b""

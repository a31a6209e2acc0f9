"""Mistakes in asking the client for roots, a sample or a form, and in taking its answer."""

import asyncio
from collections.abc import Awaitable, Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import INVALID_REQUEST, Json, RpcError
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call, Session
from hil.sim.engine.tools import ToolError
from hil.sim.faults import fault

Ask = Callable[[Call, str, Json], Awaitable[Json]]


@fault(
    "asks-any-client",
    breaks=["lifecycle.negotiated-only"],
    seen_by=["roots.capability", "sampling.capability", "elicitation.capability"],
    revision=NOV_2025,
)
@seams.wrap("firmware.requests.client_supports")
def asks_any_client(clean: Callable[[Session, str], bool], session: Session, capability: str) -> bool:
    """Keeps one set of client capabilities, that of the latest session."""
    return clean(seams.device().engine.sessions[-1], capability)


@fault(
    "answers-lost",
    breaks=["roots.answered", "sampling.answered", "elicitation.answered"],
    also=["tools.call"],
)
@seams.wrap("firmware.requests.ask")
async def answers_lost(clean: Ask, call: Call, method: str, params: Json) -> Json:
    """The client's answer never wakes the tool that waits for it."""
    await clean(call, method, params)
    return await _forever()


@fault(
    "refusals-lost",
    breaks=["sampling.refused", "elicitation.refused"],
    also=["roots.answered"],
    revision=NOV_2025,
)
@seams.wrap("firmware.requests.ask")
async def refusals_lost(clean: Ask, call: Call, method: str, params: Json) -> Json:
    """A tool that the client refuses waits on for a result."""
    try:
        return await clean(call, method, params)
    except ToolError:
        if not seams.device().firmware.requests.client_supports(call.session, method.partition("/")[0]):
            raise
        return await _forever()


@fault(
    "empty-answer-awaited",
    breaks=["roots.unavailable", "sampling.validate-reply"],
    also=["elicitation.validate-reply"],
)
@seams.wrap("firmware.requests.ask")
async def empty_answer_awaited(clean: Ask, call: Call, method: str, params: Json) -> Json:
    """Takes an empty result for none, and waits on."""
    return await clean(call, method, params) or await _forever()


@fault("request-slot-never-freed", breaks=["roots.ignored", "sampling.ignored", "elicitation.ignored"])
def slot_never_freed(device: Device) -> None:
    """A call that is cancelled while it waits for the client keeps the session's one request slot."""
    stuck: set[Session] = set()

    async def ask(clean: Ask, call: Call, method: str, params: Json) -> Json:
        if call.session in stuck:
            return await _forever()
        try:
            return await clean(call, method, params)
        except asyncio.CancelledError:
            stuck.add(call.session)
            raise

    seams.wrap("firmware.requests.ask")(ask)(device)


@fault("roots-change-refused", breaks=["roots.list-changed"])
@seams.wrap("engine.check_envelope")
def roots_change_refused(clean: Callable[[object], None], message: object) -> None:
    """Refuses notifications/roots/list_changed as an invalid request."""
    clean(message)
    if isinstance(message, dict) and message["method"] == "notifications/roots/list_changed":
        raise RpcError(INVALID_REQUEST, "Invalid request")


@fault("form-answer-trusted", breaks=["elicitation.validate-reply"])
@seams.wrap("firmware.questions.fits_form")
def form_answer_trusted(clean: Callable[[object], bool], content: object) -> bool:
    """Uses whatever the client put in the form."""
    return True


async def _forever() -> Json:
    never: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
    return await never

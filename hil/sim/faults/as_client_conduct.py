"""Faults of the client role, in the course that a session takes."""

import asyncio
import contextlib
from typing import Any

from hil.sim import seams
from hil.sim.client.events import EventReader
from hil.sim.client.link import Lost, SessionEnded
from hil.sim.engine.jsonrpc import Json
from hil.sim.faults import fault

ANY_VISIT = ["client.initialized"]


@fault("client-lists-before-initialize", breaks=["client.initialize-first"], seen_by=ANY_VISIT)
@seams.wrap("client.handshake")
async def lists_before_initialize(clean: Any) -> Any:
    """tools/list comes before initialize."""
    await seams.device().client.ask("tools/list", {})
    return await clean()


@fault("client-does-not-wait", breaks=["client.waits-for-initialize"])
@seams.wrap("client.handshake")
async def does_not_wait(clean: Any) -> Any:
    """tools/list follows initialize after a fixed pause, whether that is answered or not."""
    handshake = asyncio.ensure_future(clean())
    if not (await asyncio.wait([handshake], timeout=0.05))[0]:
        await seams.device().client.ask("tools/list", {})
    return await handshake


@fault("client-never-confirms", breaks=["client.initialized"])
@seams.wrap("client.confirm")
async def never_confirms(clean: Any) -> None:
    """notifications/initialized is never sent."""


@fault("client-confirms-only-new-revisions", breaks=["client.initialized"])
@seams.wrap("client.confirm")
async def confirms_only_new_revisions(clean: Any) -> None:
    """notifications/initialized is left out in 2024-11-05."""
    if seams.device().client.link.revision != "2024-11-05":
        await clean()


@fault("client-confirms-twice", breaks=["client.initialized-once"], seen_by=ANY_VISIT)
@seams.wrap("client.confirm")
async def confirms_twice(clean: Any) -> None:
    """notifications/initialized is sent twice."""
    await clean()
    await clean()


@fault("client-confirms-late", breaks=["client.initialized-before-requests"], seen_by=ANY_VISIT)
@seams.wrap("client.confirm")
async def confirms_late(clean: Any) -> None:
    """notifications/initialized comes after the first tools/list."""
    await seams.device().client.ask("tools/list", {})
    await clean()


@fault("client-takes-any-version", breaks=["client.refuses-unknown-version"])
@seams.wrap("client.supports")
def takes_any_version(clean: Any, revision: object) -> bool:
    """Any version in the server's answer is accepted."""
    return isinstance(revision, str)


@fault("client-ignores-refusal", breaks=["client.stops-when-refused"])
@seams.wrap("client.ask")
async def ignores_refusal(clean: Any, method: str, params: Json) -> Any:
    """An error for initialize is taken for a server with tools."""
    assumed = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    return await clean(method, params) or (assumed if method == "initialize" else {})


@fault("client-ignores-capabilities", breaks=["client.negotiated-only"])
@seams.wrap("client.use")
def ignores_capabilities(clean: Any, capabilities: Json) -> Any:
    """Resources are listed whatever the server declares."""
    return clean({**capabilities, "resources": {}})


@fault("client-needs-a-session", breaks=["client.works-without-session"])
@seams.wrap("client.use")
async def needs_a_session(clean: Any, capabilities: Json) -> None:
    """A server that gives no session id is left."""
    if seams.device().client.link.session_id:
        await clean(capabilities)


@fault("client-keeps-ended-session", breaks=["client.new-session-after-404"])
@seams.wrap("client.start_again")
async def keeps_ended_session(clean: Any) -> None:
    """After a 404, the new initialize still has the old session id."""
    await seams.device().client.tour()


@fault("client-ignores-404", breaks=["client.new-session-after-404"])
@seams.wrap("client.ask")
async def ignores_404(clean: Any, method: str, params: Json) -> Any:
    """After a 404, the next request is sent in the same session."""
    with contextlib.suppress(SessionEnded):
        return await clean(method, params)
    return {}


@fault("client-gives-up-on-404", breaks=["client.returns-after-404"])
@seams.wrap("client.start_again")
async def gives_up_on_404(clean: Any) -> None:
    """A 404 ends the session."""


@fault("client-never-deletes", breaks=["client.deletes-session"])
@seams.wrap("client.link.end_session")
async def never_deletes(clean: Any) -> None:
    """No session is ever deleted."""


@fault("client-reads-one-page", breaks=["client.follows-pages"])
@seams.wrap("client.next_cursor")
def reads_one_page(clean: Any, page: Json) -> None:
    """nextCursor is ignored."""


@fault("client-stops-at-empty-page", breaks=["client.follows-pages"])
@seams.wrap("client.next_cursor")
def stops_at_empty_page(clean: Any, page: Json) -> Any:
    """A page with no tools ends the list."""
    return None if page.get("tools") == [] else clean(page)


@fault("client-never-resumes", breaks=["client.reconnects"])
@seams.wrap("client.link.resume")
async def never_resumes(clean: Any, reader: EventReader, request: Json) -> None:
    """A stream that ends before its reply is not resumed."""


@fault("client-ignores-retry", breaks=["client.respects-retry"])
@seams.wrap("client.link.resume")
def ignores_retry(clean: Any, reader: EventReader, request: Json) -> Any:
    """A stream is resumed at once."""
    reader.retry_ms = 0
    return clean(reader, request)


@fault("client-resumes-by-number", breaks=["client.last-event-id"])
@seams.wrap("client.link.resume")
def resumes_by_number(clean: Any, reader: EventReader, request: Json) -> Any:
    """Event ids are read as numbers, so Last-Event-ID is 0."""
    reader.last_id = "0"
    return clean(reader, request)


@fault("client-waits-for-ever", breaks=["client.times-out"])
@seams.wrap("client.link.patience")
def waits_for_ever(clean: Any) -> float:
    """A request has no timeout."""
    return 10**6


@fault("client-never-cancels", breaks=["client.timeout-cancels"])
@seams.wrap("client.link.cancel")
async def never_cancels(clean: Any, request_id: object) -> None:
    """A request that timed out is not cancelled."""


@fault("client-chokes-on-real-tools", breaks=["client.pairs"])
@seams.wrap("client.link.request")
async def chokes_on_real_tools(clean: Any, method: str, params: Json) -> Any:
    """A page of more than four tools is lost."""
    response = await clean(method, params)
    if method == "tools/list" and str(response).count("inputSchema") > 4:
        raise Lost("too many tools")
    return response

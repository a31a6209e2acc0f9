"""Bodies that are misread, and sockets that are blocked or lost."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp.web import BaseRequest

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.faults import fault
from hil.sim.http.messages import Refusal, Request, Response
from hil.sim.http.web import Connection
from hil.sim.seams import Respond

ReadBody = Callable[[BaseRequest], Awaitable[bytes]]
NO_HANG = ["robustness.no-hang"]


@fault("http-411-for-chunked-body", breaks=["http.chunked-body"])
@seams.http
async def chunked_refused(clean: Respond, request: Request) -> Response:
    """A chunked body gets 411."""
    if "Transfer-Encoding" in request.headers:
        raise Refusal(411, "Content-Length is required")
    return await clean(request)


@fault("http-202-for-body-without-length", breaks=["http.never-swallowed"], also=["jsonrpc.parse-error"])
@seams.http
async def unread_body_accepted(clean: Respond, request: Request) -> Response:
    """A chunked or empty body is not read, and gets 202."""
    if request.method == "POST" and request.headers.get("Content-Length", "0") == "0":
        return Response(202)
    return await clean(request)


@fault("http-body-read-once", breaks=["http.split-body"])
@seams.wrap("web.read_body")
async def body_read_once(clean: ReadBody, raw: BaseRequest) -> bytes:
    """What one recv returns is taken for the whole body."""
    return await raw.content.readany()


@fault("http-half-a-body-blocks-everyone", breaks=["http.stalled-client"])
def half_a_body_blocks(device: Device) -> None:
    """The one task that serves all clients waits for the rest of a body, with no timeout."""
    device.web.read_timeout = 3600
    only_task = asyncio.Lock()

    async def read_body(clean: ReadBody, raw: BaseRequest) -> bytes:
        async with only_task:
            return await clean(raw)

    seams.wrap("web.read_body")(read_body)(device)


@fault("http-other-methods-unanswered", breaks=["http.other-methods"])
@seams.http
async def other_methods_unanswered(clean: Respond, request: Request) -> Response:
    """The handler returns from an unknown method without sending anything."""
    if request.method not in seams.device().http.methods:
        await asyncio.Event().wait()
    return await clean(request)


@fault("http-closes-unannounced", breaks=["http.keep-alive"])
@seams.wrap("web.answered")
def closes_unannounced(clean: Callable[[Connection], None], connection: Connection) -> None:
    """The socket is closed after each response, which does not say so."""
    clean(connection)
    if connection.transport:
        asyncio.get_running_loop().call_soon(connection.transport.close)


@fault("http-socket-leaks-on-reset", breaks=NO_HANG, seen_by=["http.churn"])
@seams.wrap("web.release")
def socket_leaks_on_reset(clean: Callable[[Connection], None], connection: Connection) -> None:
    """A connection that ends with a RST keeps its socket."""
    if not connection.was_reset:
        clean(connection)


@fault("http-stops-accepting-once-full", breaks=NO_HANG, seen_by=["http.socket-exhaustion"])
@seams.wrap("web.release")
def stops_accepting_once_full(clean: Callable[[Connection], None], connection: Connection) -> None:
    """Once every socket has been in use, no connection is accepted again."""
    web = seams.device().web
    if len(web.connections) >= web.max_sockets:
        web.max_sockets = 0
    clean(connection)

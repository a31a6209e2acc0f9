"""Faults in plain HTTP and in HTTP with SSE."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hil.sim import seams
from hil.sim.faults import fault
from hil.sim.http.messages import Request, Response
from hil.sim.http.streams import Event, Stream
from hil.sim.transports.peer import Peer
from hil.sim.transports.sse import SseClient


@fault("plain-notification-gets-500", breaks=["plain.notification-accepted"], transport="http")
@seams.wrap("plain.respond")
async def notification_gets_500(clean: seams.Respond, request: Request) -> Response:
    """Having no reply to send counts as a failure."""
    response = await clean(request)
    return Response(500) if response.status == 202 else response


@fault("plain-any-origin", breaks=["plain.origin-checked"], transport="http")
@seams.wrap("plain.respond")
async def plain_any_origin(clean: seams.Respond, request: Request) -> Response:
    """Origin is not looked at."""
    request.headers.popall("Origin", None)
    return await clean(request)


@fault("plain-reply-is-html", breaks=["plain.reply-type"], also=["http.reply-content-type"], transport="http")
@seams.wrap("plain.respond")
async def reply_is_html(clean: seams.Respond, request: Request) -> Response:
    """Replies keep the HTTP server's default Content-Type."""
    response = await clean(request)
    response.headers["Content-Type"] = "text/html"
    return response


@fault("sse-endpoint-unnamed", breaks=["sse.endpoint-event"], transport="sse")
@seams.wrap("sse.endpoint_event")
def endpoint_unnamed(clean: Callable[[str], Event], session_id: str) -> Event:
    """The URI comes in an event named "open"."""
    return replace(clean(session_id), name="open")


@fault("sse-endpoint-elsewhere", breaks=["sse.endpoint-same-origin"], transport="sse")
@seams.wrap("sse.endpoint_event")
def endpoint_elsewhere(clean: Callable[[str], Event], session_id: str) -> Event:
    """The URI has a host name that was compiled in."""
    event = clean(session_id)
    return replace(event, data=b"http://device.invalid" + (event.data or b""))


@fault("sse-events-misnamed", breaks=["sse.message-events"], transport="sse")
@seams.wrap("sse.frame")
def events_misnamed(clean: Callable[[Event], bytes], event: Event) -> bytes:
    """Messages come in events named "response"."""
    return clean(replace(event, name="response") if event.name == "message" else event)


@fault("sse-notification-gets-500", breaks=["sse.post-accepted"], transport="sse")
@seams.wrap("sse.respond")
async def post_gets_500(clean: seams.Respond, request: Request) -> Response:
    """A POST that leads to no reply counts as a failure."""
    response = await clean(request)
    return Response(500) if b'"notifications/' in request.body else response


@fault(
    "sse-replies-broadcast", breaks=["sse.isolated"], also=["resources.own-subscriptions"], transport="sse"
)
@seams.wrap("sse.emit")
def replies_broadcast(clean: Callable[[Stream, bytes], None], stream: Stream, data: bytes) -> None:
    """Every message goes to every stream."""
    for client in seams.device().sse.clients.values():
        clean(client.stream, data)


@fault("sse-any-session", breaks=["sse.unknown-session"], transport="sse")
@seams.wrap("sse.find")
def any_session(clean: Any, session_id: str) -> SseClient:
    """A POST for an unknown session is run, and its reply thrown away."""
    device = seams.device()
    nobody = SseClient(Peer(device.engine, lambda _: None), Stream(0, standalone=True))
    return device.sse.clients.get(session_id, nobody)


@fault("sse-post-from-any-origin", breaks=["sse.origin-checked"], transport="sse")
@seams.wrap("sse.admit")
def post_from_any_origin(clean: Callable[[Request], None], request: Request) -> None:
    """Origin is checked only when a stream is opened."""
    if request.method == "POST":
        request.headers.popall("Origin", None)
    clean(request)


@fault(
    "sse-needs-no-token",
    breaks=["sse.authenticated"],
    also=["sse.origin-checked"],
    transport="sse",
    variant="bearer",
)
@seams.wrap("sse.admit")
def needs_no_token(clean: Any, request: Request) -> None:
    """The SSE endpoints were left out when authorization was added."""

"""Event streams that are misframed, misrouted, badly resumed or never given up."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncGenerator, Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import JUN_2025, NOV_2025
from hil.sim.engine.session import Call, Channel, Session, relate
from hil.sim.faults import Install, fault
from hil.sim.http.messages import Refusal, Request, Response
from hil.sim.http.sessions import HttpSession
from hil.sim.http.streamable import SESSION_HEADER
from hil.sim.http.streams import Event, Stream
from hil.sim.seams import Respond

Chunks = AsyncGenerator[bytes, None]
StreamsFor = Callable[[HttpSession], list[Stream]]
ResumePoint = Callable[[HttpSession, str], tuple[Stream, int] | None]


def _post_streams(rewrite: Callable[[Chunks, Request], Chunks]) -> Install:
    """Sends `rewrite(chunks, request)` in place of the stream of each POST."""

    def edit(response: Response, request: Request) -> None:
        if response.chunks and request.method == "POST":
            response.chunks = rewrite(response.chunks, request)

    edit.__doc__ = rewrite.__doc__
    return seams.http_response(edit)


def _owner(request: Request) -> HttpSession | None:
    return seams.device().sessions.by_id.get(request.headers.get(SESSION_HEADER, ""))


@fault("stream-without-data-field", breaks=["stream.framing"], revision=NOV_2025)
@seams.sse_event
def without_data_field(event: Event, stream: Stream) -> bytes | None:
    """Messages on a GET stream are written as bare JSON."""
    return event.data + b"\n\n" if event.data and stream.standalone else None


@fault("stream-without-blank-lines", breaks=["stream.framing"])
@seams.sse_event
def without_blank_lines(event: Event, stream: Stream) -> bytes | None:
    """Events on a GET stream, or on any stream of 2026-07-28, end with one newline."""
    return event.encode()[:-1] if stream.standalone or stream.number is None else None


@fault("stream-own-event-type", breaks=["stream.event-type"], revision=NOV_2025)
@seams.sse_event
def own_event_type(event: Event, stream: Stream) -> None:
    """Messages on a GET stream have the event type "notification"."""
    if event.data and stream.standalone:
        event.name = "notification"


@fault("stream-ids-per-stream-and-unprimed", breaks=["stream.unique-event-ids", "stream.primed"])
@seams.sse_event
def ids_per_stream(event: Event, stream: Stream) -> bytes | None:
    """Each stream numbers its events from the start, and sends no priming event."""
    event.id = event.id and event.id.partition("-")[2]
    return b": open\n\n" if event.data == b"" else None


@fault(
    "stream-response-on-get",
    breaks=["stream.carries-response", "stream.get-no-responses"],
    also=["tasks.result", "tasks.result-blocks", "stream.primed"],
    revision=NOV_2025,
)
@_post_streams
async def response_on_get(chunks: Chunks, request: Request) -> Chunks:
    """The response that ends a stream goes to the GET stream."""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            owner = _owner(request)
            if owner and b'"result"' in chunk:
                for stream in seams.device().sessions.streams_for(owner):
                    stream.add(chunk.partition(b"data: ")[2].strip())
                await asyncio.sleep(0.2)  # so that a client which listens has it before this stream ends
            else:
                yield b"".join(line for line in chunk.splitlines(True) if not line.startswith(b"id:"))


@_post_streams
async def _closed_early(chunks: Chunks, request: Request) -> Chunks:
    """The connection of a POST closes after one event, with no retry field."""
    async with contextlib.aclosing(chunks):
        yield await anext(chunks)


fault("stream-closed-early", breaks=["stream.open-until-response"], revision=JUN_2025)(_closed_early)
fault("stream-closed-without-retry", breaks=["stream.retry-before-close"])(_closed_early)


@fault("stream-left-open", breaks=["stream.closed-after-response"])
@_post_streams
async def left_open(chunks: Chunks, request: Request) -> Chunks:
    """The stream of a POST never ends."""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield chunk
    await asyncio.Event().wait()


@fault("stream-disconnect-cancels", breaks=["stream.disconnect-not-cancel"])
@_post_streams
async def disconnect_cancels(chunks: Chunks, request: Request) -> Chunks:
    """When the client of a stream leaves, its session's requests are cancelled."""
    try:
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    except (asyncio.CancelledError, GeneratorExit):
        if owner := _owner(request):
            for job in owner.session.in_flight.values():
                job.cancel()
        raise


@fault(
    "stream-progress-sent-late",
    breaks=["stream.post-related"],
    also=["progress.increases", "progress.task-stops", "progress.stops"],
    revision=NOV_2025,
)
def progress_sent_late(device: Device) -> None:
    """Progress waits in a queue until another request of the session has something to send."""
    held: dict[Session, list[tuple[Json, Channel]]] = {}

    def send(clean: Any, message: Json, session: Session, channel: Channel) -> None:
        queue = held.setdefault(session, [])
        if channel is not session.channel:
            for entry in [entry for entry in queue if entry[1] is not channel]:
                queue.remove(entry)
                clean(entry[0], session, channel)
        if message.get("method") == "notifications/progress" and not queue:
            queue.append((message, channel))
        else:
            clean(message, session, channel)

    seams.wrap("engine.send")(send)(device)


@fault("stream-progress-on-get", breaks=["stream.get-unrelated"])
@seams.wrap("engine.notify")
def progress_on_get(clean: Any, call: Call, method: str, params: Json) -> None:
    """A request's notifications go to the GET stream."""
    seams.device().engine.announce(call.session, method, relate(params, call.task_id))


@fault("stream-broadcast", breaks=["stream.no-broadcast"])
@seams.wrap("sessions.streams_for")
def broadcast(clean: StreamsFor, owner: HttpSession) -> list[Stream]:
    """A notification goes to every GET stream of its session."""
    return [stream for stream in owner.streams if stream.standalone]


@fault("stream-replay-from-start", breaks=["stream.replay-after-id"])
@seams.wrap("sessions.resume_point")
def replay_from_start(clean: ResumePoint, owner: HttpSession, event_id: str) -> tuple[Stream, int] | None:
    """A resumed stream replays all that was kept."""
    point = clean(owner, event_id)
    return point and (point[0], 0)


@fault("stream-replay-of-all-streams", breaks=["stream.replay-own-only"])
@seams.wrap("sessions.resume_point")
def replay_of_all(clean: ResumePoint, owner: HttpSession, event_id: str) -> tuple[Stream, int] | None:
    """A resumed stream also replays the streams that came after it."""
    if point := clean(owner, event_id):
        for later in owner.streams[owner.streams.index(point[0]) + 1 :]:
            for _, event in later.events:
                point[0].add(event.data or b"")
    return point


@fault("stream-replay-across-sessions", breaks=["session.isolated"])
@seams.wrap("sessions.resume_point")
def replay_across_sessions(
    clean: ResumePoint, owner: HttpSession, event_id: str
) -> tuple[Stream, int] | None:
    """Last-Event-ID is looked up in the streams of every session."""
    points = (clean(each, event_id) for each in (owner, *reversed(seams.device().sessions.by_id.values())))
    return next(filter(None, points), None)


@fault("stream-unknown-event-id-unanswered", breaks=["stream.unknown-event-id"])
@seams.http
async def unknown_event_id_unanswered(clean: Respond, request: Request) -> Response:
    """A GET whose Last-Event-ID cannot be parsed has its socket closed."""
    if not request.headers.get("Last-Event-ID", "0")[:1].isdigit():
        raise asyncio.CancelledError
    return await clean(request)


def _open_get_streams() -> int:
    sessions = seams.device().sessions.by_id.values()
    return sum(stream.standalone and stream.connected for each in sessions for stream in each.streams)


@fault("stream-holds-the-only-task", breaks=["stream.does-not-block"], also=["compat.stream-blocks"])
@seams.http
async def holds_the_only_task(clean: Respond, request: Request) -> Response:
    """While a GET stream is open, requests wait."""
    while request.method == "POST" and _open_get_streams():
        await asyncio.sleep(0.05)
    return await clean(request)


@fault("stream-past-the-limit-dropped", breaks=["stream.limit-refused"])
@seams.http
async def past_the_limit_dropped(clean: Respond, request: Request) -> Response:
    """A fifth GET has its socket closed."""
    if request.method == "GET" and _open_get_streams() >= 4:
        raise asyncio.CancelledError
    return await clean(request)


@fault("stream-slots-leak", breaks=["stream.slots-recover"], also=["http.get-stream-or-405"])
def slots_leak(device: Device) -> None:
    """There are four slots for GET streams, and none is ever given back."""
    free = [object()] * 4

    async def respond(clean: Respond, request: Request) -> Response:
        if request.method == "GET":
            if not free:
                raise Refusal(507, "No room for another stream")
            free.pop()
        return await clean(request)

    seams.http(respond)(device)


@fault("stream-without-heartbeat", breaks=["stream.heartbeat"], variant="short_ttl")
def without_heartbeat(device: Device) -> None:
    """The heartbeat's period is taken for a thousand times what it is."""
    device.http.heartbeat *= 1000


@fault(
    "stream-write-after-close",
    breaks=["robustness.no-crash"],
    seen_by=["stream.client-vanishes"],
    revision=NOV_2025,
)
@seams.wrap("sessions.streams_for")
def write_after_close(clean: StreamsFor, owner: HttpSession) -> list[Stream]:
    """A notification for a client that has left is written through a freed pointer."""
    streams = clean(owner)
    if not all(stream.connected for stream in streams):
        seams.panic()
    return streams


@fault(
    "stream-write-blocks",
    breaks=["robustness.no-hang"],
    seen_by=["stream.client-vanishes"],
    revision=NOV_2025,
)
@seams.wrap("sessions.streams_for")
def write_blocks(clean: StreamsFor, owner: HttpSession) -> list[Stream]:
    """Once a client that does not read has filled its send buffer, the next write blocks for ever."""
    for connection in seams.device().web.connections:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2880)
        if connection.transport and connection.transport.get_write_buffer_size():
            seams.hang()
    return clean(owner)

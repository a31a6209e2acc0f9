"""Event ids and Last-Event-ID."""

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.wire.sse import Event
from suites.support.checks import some
from suites.support.full_client import full_client
from suites.support.listening import carried
from suites.support.tool_survey import PROGRESS
from suites.transports.streamable_http.support.exchanges import STREAMABLE, get_stream, streamable
from suites.transports.streamable_http.support.watching import (
    DELIVERY_LAG_S,
    asks_client,
    has_response,
    start_call,
    watched,
)

pytestmark = STREAMABLE


def _replays(context: CheckContext) -> list[tuple[HttpExchange, HttpExchange]]:
    return some(watched(context).replays, "the device resumed no stream")


def _is_among(event: Event, earlier: list[Event]) -> bool:
    """Equal notifications can be different messages, so most need the same event id too."""
    unique = any(each.get("id") is not None or each.get("method") == PROGRESS for each in carried(event))
    same = [other for other in earlier if carried(event) and other.data == event.data]
    return any(unique or (event.id and other.id == event.id) for other in same)


@requirement("stream.unique-event-ids")
def test_event_ids_are_unique_in_a_session(mcp_context: CheckContext) -> None:
    events = [event for stream in watched(mcp_context).streams for event in stream.events]
    ids = some([e.id for e in events if e.id and e.data is not None], "the device's events have no ids")
    assert len(set(ids)) == len(ids), "Two events in one session have the same id."


@requirement("stream.replay-own-only")
def test_replay_keeps_to_its_stream(mcp_context: CheckContext) -> None:
    streams = watched(mcp_context).streams
    for original, replay in _replays(mcp_context):
        elsewhere = [event for stream in streams if stream is not original for event in stream.events]
        strayed = any(_is_among(e, elsewhere) and not _is_among(e, original.events) for e in replay.events)
        assert not strayed, f"Resuming a {original.method} stream replayed a message of another stream."


@requirement("stream.replay-after-id")
def test_replay_starts_after_the_id(mcp_context: CheckContext) -> None:
    for original, replay in _replays(mcp_context):
        seen = original.events[: [event.id for event in original.events].index(replay.resumes) + 1]
        repeated = any(_is_among(event, seen) for event in replay.events)
        assert not repeated, f"Resuming a {original.method} stream repeated an event up to Last-Event-ID."


@requirement("stream.unknown-event-id")
def test_unknown_event_id_is_answered(mcp: ClientSession) -> None:
    transport, unknown = streamable(mcp), {"Last-Event-ID": "mcp-hil-" + "9" * 100}
    if transport.request("GET", headers=unknown).status is None:  # it may only have had no free slot
        answered = transport.open_stream(unknown).status is not None
        if not answered:
            get_stream(mcp)
        assert answered, "A GET with an unknown Last-Event-ID got no HTTP response."


def _require_post_replay(context: CheckContext) -> None:
    if not any(first.method == "POST" and has_response(replay) for first, replay in watched(context).replays):
        raise SkipCheck("the device does not resume the stream of a POST")


@requirement("session.isolated")
def test_event_id_of_another_session_replays_nothing(mcp_context: CheckContext) -> None:
    _require_post_replay(mcp_context)
    owner = full_client(mcp_context)
    if streamable(owner).session_id is None:
        raise SkipCheck("the device issues no session ids")
    calls = watched(mcp_context).called
    started = (start_call(owner, effect, "mcp-hil") for effect in calls if effect.sent(PROGRESS))
    stream = owner.settle(next(started, None) or owner.start(owner.idle_method)).delivery
    assert isinstance(stream, HttpExchange)
    first_id = some([event.id for event in stream.events if event.id], "the reply had no event ids")[0]
    other = mcp_context.connect()
    replay = streamable(other).replay(first_id)
    other.wait(lambda: replay.finished, DELIVERY_LAG_S)
    leaked = any(_is_among(event, stream.events) for event in replay.events)
    assert not leaked, "With its Last-Event-ID, one session could read the messages of another."


@requirement("stream.disconnect-not-cancel")
def test_request_outlives_its_connection(mcp_context: CheckContext) -> None:
    watch = watched(mcp_context)
    _require_post_replay(mcp_context)  # or the outcome cannot be seen
    lasting = [each for each in watch.called if each.succeeded and (asks_client(each) or each.sent(PROGRESS))]
    # One that waits for our answer is sure to be running still.
    effect = max(some(lasting, "no allowed tool reports progress or asks the client"), key=asks_client)
    mcp = full_client(mcp_context)
    sent = start_call(mcp, effect, "mcp-hil")
    stream = sent.delivery
    assert isinstance(stream, HttpExchange)

    def under_way() -> bool:
        return any(event.id and (event.data or not asks_client(effect)) for event in stream.events)

    if not mcp.transport.wait(lambda: under_way() or stream.finished) or stream.finished or sent.replies:
        raise SkipCheck(f"{effect.name} cannot be interrupted: allow a slower tool")
    stream.close()
    mcp.transport.wait(lambda: False, 0.1)  # the device sees us leave before it gets any answer
    try:
        reply = mcp.reply_to(sent)
    except NoReply:
        problem = f"After its client had disconnected and resumed, the call of {effect.name} got no reply."
        raise Violation(problem) from None
    assert not reply.refused, f"After its client had disconnected, a call ended with {reply.summary}."

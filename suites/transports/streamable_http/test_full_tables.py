"""Sessions, streams and events for replay, until there is no room. None may be dropped without a sign."""

import contextlib

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import SESSION_HEADER
from suites.protocol.server.support.client_state import (
    SESSION,
    STREAM,
    ClientState,
    is_told,
    require_own_sessions,
    update_trigger,
)
from suites.support.checks import expect, expect_none, requires, some
from suites.support.filling import entries, most_entries, send_together
from suites.support.full_client import ask_for_notifications, full_client
from suites.support.listening import carried
from suites.transports.streamable_http.support.exchanges import (
    STREAMABLE,
    get_stream,
    leave,
    pause,
    streamable,
    succeeded,
)
from suites.transports.streamable_http.support.watching import DELIVERY_LAG_S, messages, notifying, watched

# Last, since a table may stay full for a while.
pytestmark = [*STREAMABLE, pytest.mark.mcp_may_kill]

QUICK_STREAMS, NIGHTLY_STREAMS = 6, 17
FEWEST_EVENTS = BURST = 8


@requirement("session.kept-when-full")
def test_full_session_table_ends_no_session_in_secret(mcp_context: CheckContext) -> None:
    first = ClientState(mcp_context)
    endpoint = first.mcp.transport.endpoint
    if streamable(first.mcp).session_id is None:
        raise SkipCheck("the device issues no session ids")
    if endpoint.capacity.keeps_sessions or endpoint.observed.avoid_delete:
        raise SkipCheck("the device does not let a client end its session, so its table would stay full")
    endpoint.capacity.require_no_overflow()
    some([part for part in first.parts if part != STREAM], "a session holds no state that we can see")
    crowd = mcp_context.open()
    mcp_context.device.health.excuse_lost_sessions()
    _fill_sessions(mcp_context, crowd)
    lost = [part for part in first.lost() if part not in (SESSION, STREAM)]  # a client sees these end
    mcp_context.release(crowd)
    if lost and _is_lost_to_one_client(mcp_context):
        raise CheckPrevented(blocked_by="session.undisturbed")
    expect_none(
        Finding(f"After many sessions, the first is still served, but has lost its {part}.", *first.evidence)
        for part in lost
    )


def _fill_sessions(context: CheckContext, crowd: ClientSession) -> None:
    def is_opened(sent: Sent) -> bool:
        assert isinstance(sent.delivery, HttpExchange)
        answer = streamable(crowd).finish(sent.delivery)
        return succeeded(answer) and SESSION_HEADER.lower() in answer.headers

    params = initialize_params(context.revision)
    openings = (crowd.start("initialize", params) for _ in entries(context))
    send_together(crowd, openings, is_opened)
    for sent in openings:
        if not is_opened(sent):
            break


def _is_lost_to_one_client(context: CheckContext) -> bool:
    first = ClientState(context)
    require_own_sessions(first.mcp, context.connect())
    return bool(first.lost())


@requirement("stream.kept-when-full")
@requires("resources", "subscribe")
def test_each_open_stream_gets_its_messages(mcp_context: CheckContext) -> None:
    trigger, capacity = update_trigger(mcp_context), mcp_context.device.capacity
    if capacity.sockets or capacity.sessions:
        raise SkipCheck("the device has too few connections or sessions to run out of streams")
    mcp_context.device.health.excuse_lost_sessions()
    listeners = _listeners(mcp_context, trigger.uri)
    if len(listeners) < 3:
        raise SkipCheck("the device keeps fewer than three streams open")
    silent = [mcp for mcp, stream in listeners if not (is_told(mcp_context, mcp, trigger) or stream.finished)]
    if len(listeners) - len(silent) < 2:
        raise CheckPrevented(blocked_by="resources.own-subscriptions")
    for mcp in silent[:1]:
        subscribed = [sent for sent in mcp.history if sent.subject == "resources/subscribe"]
        raise Violation(Finding("With many streams open, one stays open but gets no updates.", *subscribed))


def _listeners(context: CheckContext, uri: str) -> list[tuple[ClientSession, HttpExchange]]:
    """As many subscribers with a stream as leave the device a socket for a request."""
    clients = []
    with contextlib.suppress(Violation, SkipCheck):  # it may refuse a session
        for _ in range(NIGHTLY_STREAMS if context.settings.nightly else QUICK_STREAMS):
            if (mcp := full_client(context)).subscribe([uri]):
                clients.append(mcp)
    listeners: list[tuple[ClientSession, HttpExchange]] = []
    for mcp in clients:
        stream = streamable(mcp).start("GET")
        mcp.wait(lambda: stream.status or stream.finished, 2 * mcp.quiet_period)  # noqa: B023
        if succeeded(stream) and stream.is_stream:
            listeners.append((mcp, stream))
        elif stream.status != 404:  # or else only its session has had to make room
            stream.close()
            break
    for mcp, stream in listeners[-1:]:
        leave(mcp, stream)
    return listeners[:-1]


@requirement("stream.replay-complete")
def test_long_replay_is_whole_or_refused(mcp_context: CheckContext) -> None:
    watch = watched(mcp_context)
    some([event for get in watch.gets for event in get.events if event.id], "no GET stream has event ids")
    calls = some(notifying(mcp_context, watch.gets), "no allowed tool notifies the GET stream")
    effect, mcp = min(calls, key=lambda each: (bool(each.arguments), each.seconds)), full_client(mcp_context)
    stream = get_stream(mcp)
    ask_for_notifications(mcp)
    with contextlib.suppress(CheckPrevented):  # a rate limit only makes the replay shorter
        before = len(stream.events)
        for number in entries(mcp_context):
            mcp.call_tool(effect.name, effect.arguments)
            if number % BURST == BURST - 1:  # a longer one would fill the queue of the live stream
                more_came = _grows(mcp, stream, before)
                if not more_came or (before := len(stream.events)) > most_entries(mcp_context):
                    break
    pause(mcp, DELIVERY_LAG_S)
    leave(mcp, stream)
    events = [event for event in stream.events if event.id and carried(event)]
    if len(events) < FEWEST_EVENTS or not events[0].id:
        raise SkipCheck("no allowed tool notifies the GET stream time after time")
    replay, due, seen = streamable(mcp).replay(events[0].id), len(events) - 1, -1
    while seen < (seen := len(messages(replay))) < due and not replay.finished:
        mcp.wait(lambda: len(messages(replay)) >= due or replay.finished, mcp.quiet_period)
    # A stream that has ended sends its client back for the rest. With none of the events, it is a new one.
    known = {event.id for event in events}
    has_gap = (
        not replay.finished and seen < due and any(event.id in known for event in replay.events if event.data)
    )
    leave(mcp, replay)
    mcp.note(f"(of the {due} events after that id, {seen} were replayed)")
    expect(not has_gap, "A stream was resumed with only some of its events, and no sign of the gap.")


def _grows(mcp: ClientSession, stream: HttpExchange, past: int) -> bool:
    """Also takes in the events that come with the first."""
    grew = mcp.wait(lambda: len(stream.events) > past, mcp.quiet_period)
    pause(mcp, 0.005)
    return grew

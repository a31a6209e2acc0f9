"""Streams that sit idle, that are abandoned, and that outnumber the slots."""

import socket

import pytest

from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from suites.support.checks import some
from suites.support.full_client import ask_for_notifications, full_client
from suites.transports.streamable_http.support.exchanges import (
    STREAMABLE,
    USUAL_HEARTBEAT_S,
    brief,
    expect_recovery,
    get_stream,
    http,
    leave,
    pause,
    runs_short_ttl,
    streamable,
    succeeded,
)
from suites.transports.streamable_http.support.watching import notifying, start_call, watched

pytestmark = STREAMABLE

USUAL_STREAMS = 4
CALLS_TO_FILL_A_SOCKET = 700  # at 100 bytes an event, past the 64 KiB that lwIP can be set to buffer


@requirement("stream.client-vanishes")
@pytest.mark.parametrize("ending", ["FIN", "RST"])
def test_listener_that_vanishes_does_no_harm(mcp_context: CheckContext, ending: str) -> None:
    calls = notifying(mcp_context, watched(mcp_context).gets)
    mcp = mcp_context.connect()
    stream = get_stream(mcp)
    ask_for_notifications(mcp)
    leave(mcp, stream, reset=ending == "RST")
    for _ in range(2):  # after a FIN it is the second write that fails
        pause(mcp)
        for effect in calls[:1]:
            mcp.settle(start_call(mcp, effect, "mcp-hil"))
    expect_recovery(mcp, f"a GET stream was ended with a {ending}")


@requirement("stream.client-vanishes")
@pytest.mark.parametrize("ending", ["FIN", "RST"])
def test_caller_that_vanishes_does_no_harm(mcp_context: CheckContext, ending: str) -> None:
    calls = notifying(mcp_context, [each.stream for each in watched(mcp_context).posts])
    effect = max(some(calls, "no allowed tool streams its reply"), key=lambda each: len(each.messages))
    mcp = full_client(mcp_context)
    stream = start_call(mcp, effect, "mcp-hil").delivery
    assert isinstance(stream, HttpExchange)
    mcp.wait(lambda: stream.status or stream.finished)
    stream.close(reset=ending == "RST")
    pause(mcp, effect.seconds + 0.05)
    expect_recovery(mcp, f"the stream of a POST was ended with a {ending}")


@requirement("stream.client-vanishes")
def test_listener_that_stops_reading_does_no_harm(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    calls = notifying(mcp_context, watched(mcp_context).gets)
    effect = min(some(calls, "no allowed tool notifies the GET stream"), key=lambda each: each.seconds)
    mcp = mcp_context.connect()
    stream = get_stream(mcp)
    ask_for_notifications(mcp)
    stream.paused = True
    if stream.socket is not None:
        stream.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    for _ in range(CALLS_TO_FILL_A_SOCKET):
        mcp.reply_to(start_call(mcp, effect, "mcp-hil"))
    leave(mcp, stream)
    expect_recovery(mcp, "a client stopped reading its stream")


@requirement("stream.heartbeat")
@pytest.mark.mcp_firmware("mcp_server:short_ttl")
def test_idle_stream_gets_a_heartbeat(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    period = 1 if runs_short_ttl(mcp_context) else mcp_context.profile.limits.heartbeat_s
    mcp = mcp_context.connect()
    stream = get_stream(mcp)
    pause(mcp, 0.3)  # what opens a stream is no heartbeat
    before = len(stream.stream_bytes)
    patience = 1.5 * (period or USUAL_HEARTBEAT_S) + 1
    alive = mcp.wait(lambda: len(stream.stream_bytes) > before or stream.finished, patience)
    if period is None and not alive:
        raise SkipCheck("no heartbeat came, and none is promised: set limits.heartbeat_s in a profile")
    assert alive, "An idle GET stream stayed silent for longer than its heartbeat period."


@requirement("stream.slots-recover")
def test_abandoned_streams_free_their_slots(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    get_stream(mcp := mcp_context.connect())
    for number in range(mcp_context.profile.limits.streams or USUAL_STREAMS):
        leave(mcp, get_stream(mcp), reset=number % 2 == 1)
        mcp_context.release(mcp)
        opened = (mcp := mcp_context.connect()).listen()
        stream = streamable(mcp).stream
        assert stream is not None
        assert opened, f"After earlier clients had left their streams, a GET got {brief(stream)}."


@requirement("stream.limit-refused")
def test_one_stream_too_many_gets_a_status(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    clients = []
    for _ in range((mcp_context.profile.limits.streams or USUAL_STREAMS) + 1):
        clients.append(mcp := mcp_context.connect())
        http(mcp).client.drop_idle()
    get_stream(clients[0])
    for mcp in clients[1:]:
        stream = http(mcp).start("GET")
        if not mcp.wait(lambda: stream.status or stream.finished):  # noqa: B023
            raise SkipCheck("the device ran out of sockets before it ran out of streams")
        assert stream.status is not None, "One GET stream too many was dropped with no HTTP response."
        if not succeeded(stream):
            break

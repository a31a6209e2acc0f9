"""Once a stream has ended, nothing meant for it reaches the connection that gets its socket."""

import contextlib
import re
import select
import socket
import ssl
import time
from types import SimpleNamespace

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from suites.support.checks import some
from suites.support.full_client import ask_for_notifications, full_client
from suites.transports.streamable_http.support.exchanges import (
    STREAMABLE,
    USUAL_HEARTBEAT_S,
    get_stream,
    leave,
    pause,
    streamable,
    succeeded,
)
from suites.transports.streamable_http.support.watching import DELIVERY_LAG_S, notifying, start_call, watched

# Last, since a stream that is still written to harms whichever check comes next.
pytestmark = [*STREAMABLE, pytest.mark.mcp_may_kill]

BYSTANDERS = 3  # a new connection gets the lowest free socket number
MAX_CALLS = 3
LONGEST_HEARTBEAT_S = 60
# A server may tell a connection that says nothing that it has waited long enough, or has no room.
_REFUSAL = re.compile(rb"HTTP/1\.[01] [45]\d\d")


@requirement("http.no-stray-bytes")
@pytest.mark.parametrize("ending", ["DELETE", "hang-up"])
def test_new_connection_gets_nothing_of_an_ended_stream(mcp_context: CheckContext, ending: str) -> None:
    calls = notifying(mcp_context, watched(mcp_context).gets)[:MAX_CALLS]
    listener = mcp_context.connect()
    stream = get_stream(listener)
    ask_for_notifications(listener)
    caller = full_client(mcp_context)
    period = min(mcp_context.profile.limits.heartbeat_s or USUAL_HEARTBEAT_S, LONGEST_HEARTBEAT_S) + 1
    was_cut = _end(listener, stream, ending)
    with contextlib.ExitStack() as stack:
        bystanders = [stack.enter_context(each) for each in _connections(mcp_context, caller)]
        started = [start_call(caller, effect, effect.name) for effect in calls]
        caller.wait(lambda: all(sent.replies for sent in started), 2 * caller.quiet_period)
        # A heartbeat takes long. At quick effort it is awaited only if the stream's writer did not end it.
        stray = _first_bytes(
            bystanders, period if was_cut or mcp_context.settings.nightly else 2 * DELIVERY_LAG_S
        )
    for sent in started:
        caller.settle(sent)
    if not stray:
        return
    note = mcp_context.transcript.note
    exchange = SimpleNamespace(
        traffic=[note("sent", f"({ending}, then a new connection)"), note("received", stray)]
    )
    mcp_context.close_sessions()
    if not mcp_context.device.health.reset():
        time.sleep(period)  # with no connection open, its next write fails
    raise Violation(
        Finding(f"After a stream's {ending}, a new connection got bytes that it never asked for.", exchange)
    )


def _end(mcp: ClientSession, stream: HttpExchange, ending: str) -> bool:
    """Whether the device closed the socket in the middle of the stream's body."""
    transport = streamable(mcp)
    if ending == "DELETE":
        if transport.session_id is None or transport.endpoint.observed.avoid_delete:
            raise SkipCheck("the device has no session that a client can end")
        if not succeeded(transport.request("DELETE")):
            raise SkipCheck("the device does not let a client end its session")
        mcp.wait(lambda: stream.finished, mcp.quiet_period)
    was_cut = stream.failure is not None
    leave(mcp, stream)
    return was_cut


def _connections(context: CheckContext, mcp: ClientSession) -> list[socket.socket]:
    """New ones that send nothing. One socket is left for requests."""
    client = streamable(mcp).client
    client.free_a_socket()
    pause(mcp)
    opened = []
    with contextlib.suppress(OSError):
        for _ in range((context.device.capacity.sockets or BYSTANDERS + 1) - 1):
            opened.append(client.connect())
    return some(opened, "the device has no room for another connection")


def _first_bytes(connections: list[socket.socket], seconds: float) -> bytes:
    deadline, waiting = time.monotonic() + seconds, list(connections)
    while waiting and (ready := select.select(waiting, [], [], max(deadline - time.monotonic(), 0))[0]):
        for connection in ready:
            connection.setblocking(False)
            try:
                data = connection.recv(1024)
            except ssl.SSLWantReadError:  # a record of TLS itself
                continue
            except OSError:
                data = b""
            if data and not _REFUSAL.match(data):
                return data
            waiting.remove(connection)
        if time.monotonic() > deadline:
            break
    return b""

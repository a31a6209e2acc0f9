"""Finds out whether a device has fewer connections or sessions than some checks use at once."""

import contextlib
import time
from collections.abc import Callable
from itertools import pairwise, takewhile

from hil.client.session import ClientSession
from hil.errors import SkipCheck, Violation
from hil.perf.callers import HttpCaller
from hil.perf.operations import Operation
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import StreamableHttp
from hil.transports.tcp import Tcp
from hil.transports.websocket import WebSocket

ENOUGH_SOCKETS = 4
ENOUGH_SESSIONS = 3
_NOTICE_A_CLOSE_S = 0.05


def measure_capacity(mcp: ClientSession, another: Callable[[], ClientSession]) -> None:
    """`mcp` has had its handshake, and may lose its session. `another` gives a new connection."""
    transport, capacity = mcp.transport, mcp.transport.endpoint.capacity
    if capacity.measured or not (isinstance(transport, HttpTransport) and transport.finishes_deliveries):
        return
    # A device may have sessions in an older revision, and only a handshake shows how many.
    capacity.measured, needed_check = not mcp.stateless, mcp.transcript.needs_health_check
    sockets = count_sockets(mcp, ENOUGH_SOCKETS)
    capacity.kept_sockets = sockets if sockets == ENOUGH_SOCKETS else 0
    if isinstance(transport, StreamableHttp) and not mcp.stateless:
        if sockets in (0, 1):  # it may serve requests one by one, and still keep streams beside them
            sockets = _sockets_with_a_stream(mcp) or sockets
        if transport.session_id is not None and not capacity.overflow:
            capacity.sessions = count_sessions(mcp, another, ENOUGH_SESSIONS)
    capacity.sockets = sockets if 0 < sockets < ENOUGH_SOCKETS else None
    has_sessions = isinstance(transport, StreamableHttp) and transport.session_id is not None
    if has_sessions and sockets == ENOUGH_SOCKETS and capacity.sessions is None:
        capacity.takes_spare = True
        capacity.takes_spare = _keeps_sessions_apart(mcp, another)
    if has_sessions and not (capacity.takes_spare or capacity.overflow):
        capacity.binds_sessions = _binds_sessions(mcp, another)
    mcp.transcript.needs_health_check = needed_check


def count_clients(mcp: ClientSession, another: Callable[[], ClientSession]) -> None:
    """As `measure_capacity`, for a device on which each connection is a session."""
    capacity, needed_check = mcp.transport.endpoint.capacity, mcp.transcript.needs_health_check
    if isinstance(mcp.transport, Tcp | WebSocket) and not (capacity.measured or mcp.stateless):
        with mcp.transcript.only():  # what two clients bring out is for the checks that have two
            capacity.measured, capacity.sessions = True, count_sessions(mcp, another, ENOUGH_SESSIONS)
        mcp.transcript.needs_health_check = needed_check


def _binds_sessions(first: ClientSession, another: Callable[[], ClientSession]) -> bool:
    """Whether a session is served on its own connection, but unknown once that has closed."""
    with contextlib.closing(another()) as second, contextlib.suppress(Violation, SkipCheck):
        second.idle_method = first.idle_method
        if not second.initialize(first.revision).is_error and _answers(second):
            assert isinstance(second.transport, HttpTransport)
            second.transport.client.drop_idle()
            time.sleep(_NOTICE_A_CLOSE_S)
            return second.settle(second.start(second.idle_method)).delivery.status == 404
    return False


def _keeps_sessions_apart(first: ClientSession, another: Callable[[], ClientSession]) -> bool:
    """Whether a session may begin on a connection that has served another, and both go on elsewhere."""
    with contextlib.closing(another()) as second, contextlib.suppress(Violation, SkipCheck):
        second.idle_method = first.idle_method
        if not _answers(first):
            return False
        _pass_connection(first, second)
        return not second.initialize(first.revision).is_error and _answers(first) and _answers(second)
    return False


def count_sockets(mcp: ClientSession, most: int) -> int:
    """How many kept connections are served side by side. 0 if the device keeps none."""
    idle, held = Operation("", mcp.idle_method), list[HttpCaller]()
    observed = mcp.transport.endpoint.observed

    def is_served(caller: HttpCaller) -> bool:
        return bool(idle.run(caller).reply) and caller.connected

    def is_kept(caller: HttpCaller) -> bool:
        return caller.connected and is_served(caller)  # or the call would just open another

    with contextlib.suppress(SkipCheck), contextlib.ExitStack() as stack:
        while len(held) < most:
            newest = stack.enter_context(contextlib.closing(HttpCaller(mcp, quick_ack=True, waits=True)))
            if not is_served(newest):
                return len(held)
            if not held:  # the first is used twice, as some firmware closes each without saying so
                opened = observed.connections
                if not is_served(newest) or observed.connections != opened:
                    return 0
                observed.keeps_connections = True
            held.append(newest)
        # Some firmware refuses the newest, and some drops the oldest.
        return 1 + sum(1 for _ in takewhile(is_kept, reversed(held[:-1])))
    return len(held)


def _sockets_with_a_stream(mcp: ClientSession) -> int | None:
    if not mcp.transport.listen():
        return None
    served = _answers(mcp)
    assert isinstance(mcp.transport, StreamableHttp)
    mcp.transport.client.close()
    return ENOUGH_SOCKETS if served else 1


def count_sessions(first: ClientSession, another: Callable[[], ClientSession], most: int) -> int | None:
    """How many are served side by side. None if `most` are."""
    held = [first]
    if not _answers(first):
        return None
    with contextlib.ExitStack() as stack:
        while len(held) < most:
            _pass_connection(held[-1], newest := stack.enter_context(contextlib.closing(another())))
            newest.idle_method = first.idle_method
            try:
                if newest.initialize(first.revision).is_error:
                    break
            except (Violation, SkipCheck):
                break
            held.append(newest)
        served = 0
        for before, each in pairwise([held[-1], *held]):
            _pass_connection(before, each)
            served += _answers(each)
    if served < most:
        return max(served, 1)
    return None if _answers(first) else 1  # ending the others may have ended it


def _pass_connection(giver: ClientSession, taker: ClientSession) -> None:
    """If the device is known to keep sessions and connections apart."""
    if isinstance(giver.transport, HttpTransport) and isinstance(taker.transport, HttpTransport):
        giver.transport.client.leave_connection()
        taker.transport.client.inherit_connection()


def _answers(mcp: ClientSession) -> bool:
    try:
        sent = mcp.start(mcp.idle_method)
        mcp.reply_to(sent, grace=False)
    except (Violation, SkipCheck):
        return False
    return sent.delivery.refusal is None

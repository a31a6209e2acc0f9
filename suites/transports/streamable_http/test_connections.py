"""Connections that are reused, that come and go, and that outnumber the sockets."""

import math
import time
from collections.abc import Callable

import pytest

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.wire import jsonrpc
from suites.support.full_client import full_client
from suites.transports.streamable_http.support.exchanges import (
    ANY_HTTP,
    answer_to,
    brief,
    expect_recovery,
    head_for,
    http,
    idle_request,
    pause,
    post,
    send_raw,
)
from suites.transports.streamable_http.support.watching import asks_client, calls_that_send, start_call

pytestmark = [*ANY_HTTP, pytest.mark.mcp_may_kill]

USUAL_SOCKETS = 10  # all that lwIP has by default
QUICK_CHURN_S = 8  # a server with one task sits out a read timeout for each half request


def _more_than_the_sockets(context: CheckContext) -> int:
    return (context.profile.limits.sockets or USUAL_SOCKETS) + 2


def _request(mcp: ClientSession) -> bytes:
    body = idle_request(mcp)
    return head_for(mcp, body) + body


@requirement("http.keep-alive")
def test_connection_serves_the_next_request(mcp_context: CheckContext) -> None:
    mcp = full_client(mcp_context)
    calls = [effect for effect in calls_that_send(mcp_context) if not asks_client(effect)]
    notification = jsonrpc.notification("notifications/cancelled", {"requestId": "mcp-hil-unknown"})
    firsts: dict[str, Callable[[], Sent]] = {
        "a reply": lambda: mcp.start(mcp.idle_method),
        "a notification": lambda: mcp.send(notification),
    }
    if calls:  # its reply may be streamed, or written by another task
        firsts["a tool's reply"] = lambda: start_call(mcp, calls[0], "mcp-hil")
    kept = False
    for what, start in firsts.items():
        first = mcp.settle(start()).delivery
        assert isinstance(first, HttpExchange)
        # Our answer to a request on its stream may have taken the connection.
        mcp.wait(lambda: all(sent.delivery.finished for sent in mcp.history), mcp.quiet_period)
        if first.reusable:
            kept = True
            second = answer_to(mcp, http(mcp).start("POST", idle_request(mcp))).exchange
            closed = not second.reused or second.failure
            assert not closed, f"After {what} the connection was closed, with no Connection: close."
            assert second.status, f"After {what} the next request on the connection got {brief(second)}."
    if not kept:
        raise SkipCheck("the device keeps no connection open")


@requirement("http.churn")
def test_connections_that_ask_to_close_free_their_sockets(
    mcp: ClientSession, mcp_context: CheckContext
) -> None:
    for _ in range(_more_than_the_sockets(mcp_context)):
        if post(mcp, {"Connection": "close"}).reply is None:
            expect_recovery(mcp, "several short connections")


@requirement("http.churn")
@pytest.mark.parametrize("ending", ["FIN", "RST"])
@pytest.mark.parametrize("sent", ["nothing", "half", "all"])
def test_clients_that_hang_up_free_their_sockets(
    mcp: ClientSession, mcp_context: CheckContext, sent: str, ending: str
) -> None:
    deadline = time.monotonic() + (math.inf if mcp_context.settings.nightly else QUICK_CHURN_S)
    for _ in range(_more_than_the_sockets(mcp_context)):
        data = _request(mcp)
        send_raw(mcp, {"nothing": b"", "half": data[:-20], "all": data}[sent]).close(reset=ending == "RST")
        expect_recovery(mcp, f"clients that left with a {ending}")
        if sent == "half" and time.monotonic() > deadline:
            break


@requirement("http.socket-exhaustion")
def test_device_recovers_from_a_crowd(mcp: ClientSession, mcp_context: CheckContext) -> None:
    crowd = []
    with mcp_context.device.capacity.exceeded():
        for _ in range(_more_than_the_sockets(mcp_context)):
            crowd.append(exchange := send_raw(mcp, _request(mcp)))
            exchange.paused = True  # unread, it keeps its socket
            if exchange.failure:
                break
    pause(mcp, 0.2)
    for exchange in crowd:
        exchange.close()
    expect_recovery(mcp, "more connections than it has sockets")

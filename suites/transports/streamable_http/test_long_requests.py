"""What Streamable HTTP adds to tasks and cancellation."""

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.support.slow_calls import cancel, slow_call, was_served
from suites.protocol.server.tasks.support.calls import TOOL_TASKS
from suites.protocol.server.tasks.support.survey import ended_task
from suites.support.checks import requires
from suites.support.durations import moment
from suites.transports.streamable_http.support.exchanges import streamable

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_transports("streamable-http")]


@requirement("tasks.get-no-stream")
@requires(*TOOL_TASKS)
def test_poll_is_answered_without_a_stream(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id = ended_task(mcp_context, mcp)
    if _streamed(mcp, mcp.start(mcp.idle_method)):
        raise SkipCheck("the device answers every request with a stream")
    polled = mcp.start("tasks/get", {"taskId": task_id})
    assert not _streamed(mcp, polled), "tasks/get is answered with a stream, though the device can send JSON."


@requirement("cancellation.invalid-ignored")
def test_session_cannot_cancel_the_call_of_another(mcp_context: CheckContext) -> None:
    mcp_context.require_handshake()
    mcp = mcp_context.connect()
    if streamable(mcp).session_id is None:
        raise SkipCheck("the device has no sessions")
    call, other = slow_call(mcp_context), mcp_context.connect()
    for _ in range(2):  # a tool may fail once for its own reasons
        running = call.start(mcp)
        pause(mcp, moment(mcp_context) / 4)
        cancel(other, running)
        if was_served(mcp, running):
            return
    if was_served(mcp, call.start(mcp)):
        raise Violation(
            Finding("A running call was given up when another session cancelled its id.", running)
        )
    raise CheckPrevented(f"{call.tool['name']} no longer succeeds")


def _streamed(mcp: ClientSession, sent: Sent) -> bool:
    exchange = sent.delivery
    mcp.reply_to(sent)
    return isinstance(exchange, HttpExchange) and exchange.is_stream

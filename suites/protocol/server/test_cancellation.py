"""Cancellation of requests, in both directions."""

import contextlib
from dataclasses import dataclass

import pytest

from hil.client.connection import LATE_GRACE_S, next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import Blocked, CheckPrevented, NoReply, SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig, is_request_id, notification, same_id
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.support.slow_calls import (
    HeldQuestions,
    asking_call,
    cancel,
    slow_call,
    was_served,
)
from suites.support.checks import expect_none
from suites.support.durations import briefest, moment
from suites.support.full_client import full_client

pytestmark = pytest.mark.conformance

CANCELLED = "notifications/cancelled"
UNKNOWN = {"number": {"requestId": 987_654_321}, "string": {"requestId": "mcp-hil-never-sent"}}
MALFORMED: dict[str, Json | None] = {
    "no params": None,
    "no requestId": {"reason": "A test"},
    "a null requestId": {"requestId": None},
    "an object as its requestId": {"requestId": {}},
    "a number as its reason": {"requestId": 987_654_321, "reason": 1},
}


@requirement("cancellation.invalid-ignored")
@pytest.mark.parametrize("kind", [*UNKNOWN, "finished"])
def test_cancellation_of_no_running_request_is_ignored(mcp: ClientSession, kind: str) -> None:
    mcp.request(mcp.idle_method, id=(finished := next_id()))
    sent = mcp.probe(notification(CANCELLED, UNKNOWN.get(kind, {"requestId": finished})))
    # A JSON-RPC reply to any notification is reported by a rule.
    # Without a handshake, HTTP has no use for one, and may turn it down.
    if (
        sent.delivery.refusal
        and not mcp.stateless
        and not mcp.probe(notification("notifications/initialized")).delivery.refusal
    ):
        text = f"A cancellation that names no running request got {sent.delivery.describe()}."
        raise Violation(Finding(text, sent))
    _expect_service(mcp, "no running request")


@requirement("cancellation.invalid-ignored")
@pytest.mark.mcp_may_kill
def test_malformed_cancellation_is_ignored(mcp: ClientSession) -> None:
    for flaw, params in MALFORMED.items():
        mcp.probe(notification(CANCELLED, params))  # a transport may turn down what it cannot accept
        trouble = _service_problem(mcp)
        assert trouble is None, f"After a cancellation with {flaw}, {trouble}"


@requirement("cancellation.invalid-ignored")
def test_cancellation_spares_other_requests(mcp_context: CheckContext) -> None:
    if mcp_context.transport == "streamable-http":  # later, it has no use for the notification
        mcp_context.require_handshake()
    mcp, call = mcp_context.connect(), slow_call(mcp_context)
    for _ in range(2):  # a tool may fail once for its own reasons
        running = call.start(mcp)
        pause(mcp, moment(mcp_context) / 4)
        for params in (*UNKNOWN.values(), MALFORMED["no requestId"]):
            mcp.notify(CANCELLED, params)
        if was_served(mcp, running):
            return
    if was_served(mcp, call.start(mcp)):
        raise Violation(
            Finding("A running call was given up on a cancellation that did not name it.", running)
        )
    raise CheckPrevented(f"{call.tool['name']} no longer succeeds")


@requirement("cancellation.no-response")
def test_cancelled_call_is_finished_or_not_answered(mcp_context: CheckContext) -> None:
    if mcp_context.transport == "streamable-http":  # later, cancelling closes the way for a response
        mcp_context.require_handshake()
    mcp, call = mcp_context.connect(), slow_call(mcp_context)
    running = _start_and_cancel(mcp_context, mcp)
    if running.replies and running.replies[0].refused and was_served(mcp, call.start(mcp)):
        raise Violation(
            Finding(f"A cancelled call was stopped, yet answered with {running.summary}.", running)
        )


@requirement("cancellation.race")
def test_tool_can_be_called_after_a_cancellation(mcp_context: CheckContext, mcp: ClientSession) -> None:
    call = slow_call(mcp_context)
    _start_and_cancel(mcp_context, mcp)
    _expect_service(mcp, "a running call")
    mcp.call_tool(call.tool["name"], briefest(mcp_context, call.tool))  # fails unless it is answered


@requirement("cancellation.race")
def test_cancellation_that_crosses_the_response(mcp: ClientSession) -> None:
    for head_start in (0, 0.002, mcp.quiet_period):
        sent = mcp.start(mcp.idle_method)
        mcp.wait(lambda: sent.replies, head_start)  # noqa: B023
        cancel(mcp, sent)
        if mcp.transport.finishes_deliveries:  # it may hold the device's only socket
            mcp.wait(lambda: sent.replies or sent.delivery.finished, mcp.quiet_period)  # noqa: B023
        _expect_service(mcp, "a request that was just being answered")
        sent.settled = True


@dataclass
class Abandoned:
    """A request of the device that we left unanswered until the device cancelled it."""

    request_ids: list[object]
    cancellations: list[Json]
    trouble: str | None  # with the request that followed our late answer


@requirement("cancellation.own-requests-only")
def test_server_cancels_only_its_own_requests(mcp_context: CheckContext) -> None:
    seen = _abandoned(mcp_context)
    expect_none(
        Finding("The server cancelled an id that none of its requests had.", message)
        for message in seen.cancellations
        if is_request_id(named := dig(message, "params", "requestId"))
        and not any(same_id(named, own) for own in seen.request_ids)
    )


@requirement("cancellation.names-request")
def test_cancellation_from_the_server_names_a_request(mcp_context: CheckContext) -> None:
    expect_none(
        Finding("A cancellation from the server has no requestId.", message)
        for message in _abandoned(mcp_context).cancellations
        if dig(message, "params", "requestId") is None
    )


@requirement("cancellation.late-response")
def test_response_to_a_cancelled_request_is_ignored(mcp_context: CheckContext) -> None:
    seen = _abandoned(mcp_context)
    assert seen.trouble is None, f"After a response to a cancelled request, {seen.trouble}"


def _service_problem(mcp: ClientSession) -> str | None:
    """Firmware may serve ping apart from all else, so a list is asked for if that is known to work."""
    method = mcp.carrier
    with contextlib.suppress(Blocked):
        method = "tools/list" if mcp.declares("tools") and mcp.tools() else method
    try:
        reply = mcp.request(method)
    except NoReply as error:
        return error.findings[0]
    return f"{reply.method} got {reply.summary}." if reply.is_error else None


def _expect_service(mcp: ClientSession, cancelled: str) -> None:
    trouble = _service_problem(mcp)
    assert trouble is None, f"After a cancellation of {cancelled}, {trouble}"


def _start_and_cancel(context: CheckContext, mcp: ClientSession) -> Sent:
    """Returns once the call has been answered, or has had the time that it needs."""
    call = slow_call(context)
    running = call.start(mcp)
    if mcp.wait(lambda: running.replies, moment(context) / 4):
        raise SkipCheck(f"{call.tool['name']} ended before it could be cancelled")
    cancel(mcp, running)
    mcp.wait(lambda: running.replies or running.delivery.finished, call.seconds + moment(context))
    running.settled = True
    return running


def _abandoned(context: CheckContext) -> Abandoned:
    context.require_nightly()
    seen = context.once(_abandon_a_request)
    if not seen.cancellations:
        raise SkipCheck("the device did not cancel a request that we left unanswered: raise --mcp-timeout")
    return seen


def _abandon_a_request(context: CheckContext) -> Abandoned:
    call = asking_call(context)
    mcp = full_client(context)
    mcp.listen()
    held = HeldQuestions(mcp)
    running = call.start(mcp)
    patience = mcp.transport.endpoint.timeout + LATE_GRACE_S
    if not mcp.wait(lambda: mcp.received(CANCELLED), patience) and not running.replies:
        # Without waiting: a device that serves one request at a time reads it later.
        mcp.send(notification(CANCELLED, {"requestId": running.requests[0]["id"]}))
        mcp.wait(lambda: mcp.received(CANCELLED), mcp.quiet_period)
    cancellations = mcp.received(CANCELLED)
    for sent in held.answer():
        mcp.settle(sent)
    request_ids = [message["id"] for message in mcp.calls if "id" in message]
    seen = Abandoned(request_ids, cancellations, _service_problem(mcp))
    context.release(mcp)
    return seen

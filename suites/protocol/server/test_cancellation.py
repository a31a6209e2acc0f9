"""Cancellation of requests, in both directions."""

from dataclasses import dataclass

import pytest

from hil.client.connection import LATE_GRACE_S, next_id
from hil.client.reply import Sent
from hil.client.session import Conversation
from hil.device.context import Trial
from hil.errors import NoReply, Unavailable
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig, is_request_id, notification, same_id
from suites.protocol.server.support.arrivals import exhibit, pause
from suites.protocol.server.support.slow_calls import (
    HeldQuestions,
    asking_call,
    cancel,
    slow_call,
    was_served,
)
from suites.support.checks import expect_none
from suites.support.durations import briefest, moment
from suites.support.tool_survey import full_client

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
def test_cancellation_of_no_running_request_is_ignored(mcp: Conversation, kind: str) -> None:
    mcp.request(mcp.idle_method, id=(finished := next_id()))
    sent = mcp.probe(notification(CANCELLED, UNKNOWN.get(kind, {"requestId": finished})))
    # A JSON-RPC reply to any notification is reported by a rule.
    # Without a handshake, HTTP has no use for one, and may turn it down.
    if (
        sent.delivery.refusal
        and not mcp.stateless
        and not mcp.notify("notifications/initialized").delivery.refusal
    ):
        pytest.fail(f"A cancellation that names no running request got {sent.delivery.describe()}.")
    _expect_service(mcp, "no running request")


@requirement("cancellation.invalid-ignored")
def test_malformed_cancellation_is_ignored(mcp: Conversation) -> None:
    for flaw, params in MALFORMED.items():
        mcp.probe(notification(CANCELLED, params))  # a transport may turn down what it cannot accept
        trouble = _trouble(mcp)
        assert trouble is None, f"After a cancellation with {flaw}, {trouble}"


@requirement("cancellation.invalid-ignored")
def test_cancellation_spares_other_requests(mcp_trial: Trial) -> None:
    if mcp_trial.transport == "streamable-http":  # later, it has no use for the notification
        mcp_trial.require_handshake()
    mcp, call = mcp_trial.connect(), slow_call(mcp_trial)
    for _ in range(2):  # a tool may fail once for its own reasons
        running = call.start(mcp)
        pause(mcp, moment(mcp_trial) / 4)
        for params in (*UNKNOWN.values(), MALFORMED["no requestId"]):
            mcp.notify(CANCELLED, params)
        if was_served(mcp, running):
            return
    if was_served(mcp, call.start(mcp)):
        pytest.fail("A running call was given up on a cancellation that did not name it.")
    raise Unavailable(f"{call.tool['name']} no longer succeeds")


@requirement("cancellation.no-response")
def test_cancelled_call_is_finished_or_not_answered(mcp_trial: Trial) -> None:
    if mcp_trial.transport == "streamable-http":  # later, cancelling closes the way for a response
        mcp_trial.require_handshake()
    mcp, call = mcp_trial.connect(), slow_call(mcp_trial)
    running = _start_and_cancel(mcp_trial, mcp)
    if running.replies and running.replies[0].refused and was_served(mcp, call.start(mcp)):
        pytest.fail(f"A cancelled call was stopped, yet answered with {running.summary}.")


@requirement("cancellation.race")
def test_tool_can_be_called_after_a_cancellation(mcp_trial: Trial, mcp: Conversation) -> None:
    call = slow_call(mcp_trial)
    _start_and_cancel(mcp_trial, mcp)
    _expect_service(mcp, "a running call")
    mcp.call_tool(call.tool["name"], briefest(mcp_trial, call.tool))  # fails unless it is answered


@requirement("cancellation.race")
def test_cancellation_that_crosses_the_response(mcp: Conversation) -> None:
    for head_start in (0, 0.002, mcp.quiet_period):
        sent = mcp.start(mcp.idle_method)
        mcp.wait(lambda: sent.replies, head_start)  # noqa: B023
        cancel(mcp, sent)
        _expect_service(mcp, "a request that was just being answered")
        sent.settled = True


@dataclass
class Abandoned:
    """A request of the device that we left unanswered until the device cancelled it."""

    request_ids: list[object]
    cancellations: list[Json]
    trouble: str | None  # with the request that followed our late answer


@requirement("cancellation.own-requests-only")
def test_server_cancels_only_its_own_requests(mcp_trial: Trial) -> None:
    seen = _abandoned(mcp_trial)
    expect_none(
        exhibit(mcp_trial, "The server cancelled an id that none of its requests had.", message)
        for message in seen.cancellations
        if is_request_id(named := dig(message, "params", "requestId"))
        and not any(same_id(named, own) for own in seen.request_ids)
    )


@requirement("cancellation.names-request")
def test_cancellation_from_the_server_names_a_request(mcp_trial: Trial) -> None:
    expect_none(
        exhibit(mcp_trial, "A cancellation from the server has no requestId.", message)
        for message in _abandoned(mcp_trial).cancellations
        if dig(message, "params", "requestId") is None
    )


@requirement("cancellation.late-response")
def test_response_to_a_cancelled_request_is_ignored(mcp_trial: Trial) -> None:
    seen = _abandoned(mcp_trial)
    assert seen.trouble is None, f"After a response to a cancelled request, {seen.trouble}"


def _trouble(mcp: Conversation) -> str | None:
    if mcp.declares("tools"):
        mcp.tools()  # blocks the check if the list never works
    try:
        reply = mcp.request("tools/list" if mcp.declares("tools") else mcp.idle_method)
    except NoReply as error:
        return error.findings[0]
    return f"{reply.method} got {reply.summary}." if reply.is_error else None


def _expect_service(mcp: Conversation, cancelled: str) -> None:
    trouble = _trouble(mcp)
    assert trouble is None, f"After a cancellation of {cancelled}, {trouble}"


def _start_and_cancel(trial: Trial, mcp: Conversation) -> Sent:
    """Returns once the call has been answered, or has had the time that it needs."""
    call = slow_call(trial)
    running = call.start(mcp)
    if mcp.wait(lambda: running.replies, moment(trial) / 4):
        raise Unavailable(f"{call.tool['name']} ended before it could be cancelled")
    cancel(mcp, running)
    mcp.wait(lambda: running.replies or running.delivery.finished, call.seconds + moment(trial))
    running.settled = True
    return running


def _abandoned(trial: Trial) -> Abandoned:
    trial.require_nightly()
    seen = trial.once(_abandon_a_request)
    if not seen.cancellations:
        raise Unavailable("the device did not cancel a request that we left unanswered: raise --mcp-timeout")
    return seen


def _abandon_a_request(trial: Trial) -> Abandoned:
    call = asking_call(trial)
    mcp = full_client(trial)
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
    request_ids = [message["id"] for message in mcp.switchboard.calls if "id" in message]
    seen = Abandoned(request_ids, cancellations, _trouble(mcp))
    trial.release(mcp)
    return seen

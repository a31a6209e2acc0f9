"""Batches."""

from collections.abc import Sequence

import pytest

from hil.client.reply import Sent
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import notification
from hil.wire.requirements import catalogue
from suites.protocol.server.support.probing import (
    NO_SUCH_METHOD,
    expect_refused,
    expect_served,
    expect_served_or_refused,
    fresh_request,
    probe,
    was_served,
)
from suites.support.checks import expect

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill]

NOTICE = notification("notifications/cancelled", {"requestId": "mcp-hil-never-sent"})


@pytest.fixture
def batching(mcp: ClientSession) -> ClientSession:
    """A session with a device that serves batches at all."""
    if not was_served(_send(mcp, _idle(mcp, 2))):
        raise CheckPrevented(blocked_by="batch.accepted")
    return mcp


@requirement("batch.accepted")
def test_batch_is_served(mcp: ClientSession) -> None:
    expect_served(_send(mcp, _idle(mcp, 2)), "A batch of two requests")
    expect_served(_send(mcp, _idle(mcp, 1)), "A batch of one request")
    expect_served(_send(mcp, [NOTICE, *_idle(mcp, 1)]), "A batch of a notification and a request")


@requirement("batch.each-answered")
def test_each_request_in_a_batch_is_answered(batching: ClientSession) -> None:
    sent = _send(batching, [*_idle(batching, 1), fresh_request(NO_SUCH_METHOD), *_idle(batching, 8)])
    assert not sent.unanswered, f"{len(sent.unanswered)} of the 10 requests in a batch got no response."


@requirement("batch.array-reply")
@pytest.mark.parametrize("size", [1, 3])
def test_responses_come_in_an_array(batching: ClientSession, size: int) -> None:
    sent = _send(batching, _idle(batching, size))
    if getattr(sent.delivery, "is_stream", False):
        raise SkipCheck("the responses came on an event stream, where they may come singly")
    bare = [reply for reply in sent.replies if not reply.in_array]
    assert not bare, f"A response to a batch of {size} came outside an array."


@requirement("batch.notifications-unanswered")
@pytest.mark.parametrize("requests", [0, 2], ids=["alone", "mixed"])
def test_notifications_in_a_batch_get_no_response(batching: ClientSession, requests: int) -> None:
    sent = _send(batching, [NOTICE, *_idle(batching, requests), NOTICE])
    surplus = len(sent.replies) > requests - len(sent.unanswered)
    assert sent.delivery.refusal or not surplus, "A notification in a batch got a response."


@requirement("batch.no-empty-array")
def test_batch_of_notifications_gets_no_empty_array(batching: ClientSession) -> None:
    sent = _send(batching, [NOTICE, NOTICE])
    # An empty array holds no message, so only the traffic has it.
    received = ["".join(entry.text.split()) for entry in sent.traffic if entry.label == "received"]
    expect(not any(text.startswith("[]") for text in received), "A batch of notifications got [].", sent)


@requirement("batch.empty")
def test_empty_batch_gets_one_error(mcp: ClientSession) -> None:
    _expect_one_error(probe(mcp, []), "An empty array")


@requirement("batch.unparsable")
def test_unparsable_batch_gets_one_error(mcp: ClientSession) -> None:
    sent = probe(mcp, b'[{"jsonrpc":"2.0","id":<id>,"method":"<idle>"},{"jsonrpc":"2.0","method"]')
    _expect_one_error(sent, "A batch that is not JSON")


@requirement("batch.invalid-member")
@pytest.mark.parametrize("member", [1, {"mcp-hil": True}], ids=["number", "object"])
def test_invalid_member_spoils_only_itself(batching: ClientSession, member: object) -> None:
    sent = _send(batching, [*_idle(batching, 1), member, *_idle(batching, 1)])
    if sent.delivery.refusal is None:
        assert not sent.unanswered, "A request that shared a batch with an invalid member got no response."
        assert any(reply.is_error for reply in sent.replies), "An invalid member of a batch got no error."


@requirement("batch.initialize")
def test_initialize_in_a_batch_is_served_or_refused(mcp_context: CheckContext) -> None:
    sent = _send(mcp_context.open(), [fresh_request("initialize", initialize_params(mcp_context.revision))])
    expect_served_or_refused(sent, "A batch that holds initialize")


@requirement("batch.served-or-refused")
@pytest.mark.parametrize("size", [1, 3])
def test_batch_is_served_whole_or_refused(mcp: ClientSession, size: int) -> None:
    if mcp.revision in catalogue()["batch.accepted"].revisions:
        raise SkipCheck(f"{mcp.revision} requires batches, and has stricter checks for them")
    sent = _send(mcp, _idle(mcp, size))
    expect_served_or_refused(sent, f"A batch of {size}")
    assert sent.refused or not sent.unanswered, f"A batch of {size} was served only in part."


def _idle(mcp: ClientSession, count: int) -> list[object]:
    return [fresh_request(mcp.carrier) for _ in range(count)]


def _send(mcp: ClientSession, members: Sequence[object]) -> Sent:
    sent = probe(mcp, members)
    if mcp.transport.finishes_deliveries:  # on a stream, more may follow the last response that is due
        mcp.wait(lambda: sent.delivery.finished, mcp.quiet_period)
    return sent


def _expect_one_error(sent: Sent, what: str) -> None:
    expect_refused(sent, what)
    single = len(sent.replies) == 1 and not sent.replies[0].in_array
    assert single or sent.delivery.refusal, f"{what} got an array or several errors, not a single one."

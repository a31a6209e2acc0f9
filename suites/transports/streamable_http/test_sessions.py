"""Session ids, and sessions that are missing, unknown or ended."""

import itertools
import math
import re

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.first_requests import UNKNOWN_SESSION
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire import jsonrpc
from suites.protocol.server.support.probing import answered_list
from suites.support.checks import expect_none, some
from suites.support.full_client import ask_for_notifications
from suites.support.tool_survey import PROGRESS
from suites.transports.streamable_http.support.exchanges import (
    RAW_POSTS,
    STREAMABLE,
    Answer,
    brief,
    get_stream,
    http,
    idle_request,
    pause,
    post,
    runs_short_ttl,
    streamable,
    succeeded,
)
from suites.transports.streamable_http.support.watching import (
    DELIVERY_LAG_S,
    asks_client,
    calls_that_send,
    start_call,
)

pytestmark = STREAMABLE

SAMPLES = 6
FEWEST_RANDOM_BITS = 56  # 64 true ones can measure a little less
LONGEST_TTL_S = 120
USUAL_SESSIONS = 64
UPDATED = "notifications/resources/updated"


def _id_of(mcp: ClientSession) -> str:
    if (session_id := streamable(mcp).session_id) is None:
        raise SkipCheck("the device issues no session ids")
    return session_id


def _sample_ids(context: CheckContext) -> list[str]:
    ids = []
    for _ in range(SAMPLES):
        ids.append(_id_of(mcp := context.connect()))
        context.release(mcp)
    return ids


def _shown_ids(context: CheckContext) -> list[str]:
    ids = context.once(_sample_ids)
    context.open().note(f"(session ids: {', '.join(ids)})")
    return ids


def _delete(mcp: ClientSession) -> None:
    _id_of(mcp)
    if not succeeded(http(mcp).request("DELETE")):
        raise SkipCheck("the device does not let a client end its session")


def _not_404(context: CheckContext, mcp: ClientSession, session_id: str, what: str) -> list[str]:
    """May end `mcp`. A refusal that a live session gets too is not about the session."""
    mcp.transport.endpoint.observed.first_requests.guard(UNKNOWN_SESSION)
    header = {SESSION_HEADER: session_id}
    if (answer := post(mcp, header)).exchange.status != 404:
        return [Finding(f"A request in {what} got {answer} instead of 404.")]
    findings: list[str] = []
    notification = jsonrpc.encode(jsonrpc.notification("notifications/initialized"))
    is_answered = not mcp.transport.endpoint.observed.ignores_notifications
    if is_answered and (answer := post(mcp, header, notification)).exchange.status != 404:
        findings.append(Finding(f"A notification in {what} got {answer} instead of 404."))
    others = [
        (exchange, Finding(f"A {method} in {what} got {brief(exchange)} instead of 404."))
        for method in ("GET", "DELETE")
        if (exchange := http(mcp).request(method, headers=header)).status not in (404, 405)
    ]
    if any(exchange.refusal for exchange, _ in others):
        context.release(mcp)
        mcp = context.connect()
    return findings + [finding for exchange, finding in others if not _is_refused_alike(mcp, exchange)]


def _is_refused_alike(live: ClientSession, exchange: HttpExchange) -> bool:
    if exchange.refusal is None:
        return False
    control = http(live).open_stream() if exchange.method == "GET" else http(live).request(exchange.method)
    return control.status == exchange.status


@requirement("session.id-characters")
def test_id_is_visible_ascii(mcp_context: CheckContext) -> None:
    visible = all(re.fullmatch("[!-~]+", each) for each in _shown_ids(mcp_context))
    assert visible, "A session id is empty, or has a character outside 0x21 to 0x7E."


@requirement("session.id-unique")
def test_ids_differ(mcp_context: CheckContext) -> None:
    assert len(set(_shown_ids(mcp_context))) == SAMPLES, "Two sessions got the same id."


@requirement("session.id-unguessable")
def test_ids_are_far_apart(mcp_context: CheckContext) -> None:
    ids = set(_shown_ids(mcp_context))
    if len(ids) < SAMPLES:
        raise CheckPrevented(blocked_by="session.id-unique")
    varying = [set(column) for column in itertools.zip_longest(*ids) if len(set(column)) > 1]
    bits = len(varying) * math.log2(len(set().union(*varying)))
    assert bits >= FEWEST_RANDOM_BITS, "Session ids differ in under 64 bits, as a counter or a clock would."


@requirement("session.missing-id")
def test_request_without_an_id_gets_400(mcp: ClientSession, mcp_context: CheckContext) -> None:
    _id_of(mcp)
    body = jsonrpc.encode(jsonrpc.request(next_id(), answered_list(mcp_context)))
    answer = post(mcp, {SESSION_HEADER: None}, body)
    assert answer.exchange.status == 400, f"A request with no session id got {brief(answer.exchange)}."


@requirement("session.unknown-404")
def test_unknown_id_gets_404(mcp: ClientSession, mcp_context: CheckContext) -> None:
    real = _id_of(mcp)
    mcp.transport.endpoint.observed.first_requests.guard(UNKNOWN_SESSION)
    same_shape = real[:-4] + "".join("1" if each == "0" else "0" for each in real[-4:])
    near_misses = {"half of a session id": real[: len(real) // 2], "a session id and more": f"{real}0"}
    served = [
        Finding(f"A request with {what} was served.")
        for what, near in near_misses.items()
        if near and post(mcp, {SESSION_HEADER: near}).served
    ]
    expect_none(_not_404(mcp_context, mcp, same_shape, "an unknown session") or served)


@requirement("session.delete")
def test_delete_succeeds_or_gets_405(mcp: ClientSession) -> None:
    _id_of(mcp)
    exchange = http(mcp).request("DELETE")
    assert succeeded(exchange) or exchange.status == 405, f"DELETE got {brief(exchange)}."


@requirement("session.ended-404")
def test_deleted_session_gets_404(mcp: ClientSession, mcp_context: CheckContext) -> None:
    _delete(mcp)
    expect_none(_not_404(mcp_context, mcp, _id_of(mcp), "a deleted session"))


@requirement("session.ended-404")
def test_session_from_before_a_reboot_gets_404(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    mcp = mcp_context.connect()
    old = _id_of(mcp)
    mcp_context.reset()
    if _id_of(mcp) == old:
        raise CheckPrevented(blocked_by="session.id-unique")
    expect_none(_not_404(mcp_context, mcp, old, "a session from before a reboot"))


@requirement("session.id-unique")
def test_ids_differ_between_boots(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    mcp = mcp_context.connect()
    firsts = set()
    for _ in range(2):
        _id_of(mcp)
        mcp_context.reset()
        firsts.add(_id_of(mcp))
    assert len(firsts) == 2, "Each boot gives out the same session ids."


@requirement("session.expiry")
@pytest.mark.mcp_firmware("mcp_server:short_ttl")
@RAW_POSTS
def test_only_an_idle_session_expires(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    ttl = 3 if runs_short_ttl(mcp_context) else mcp_context.profile.limits.session_ttl_s
    if ttl is None or ttl > LONGEST_TTL_S:
        raise SkipCheck(f"it needs limits.session_ttl_s in a profile, of at most {LONGEST_TTL_S}")
    idle, busy = mcp_context.connect(), mcp_context.connect()
    _id_of(idle)
    for _ in range(6):
        pause(busy, ttl / 4)
        assert post(busy).served, "A session expired while it was in use."
    assert not post(idle).served, "A session was still served after 1.5 times its time to live."
    if findings := _not_404(mcp_context, idle, _id_of(idle), "an expired session"):
        raise Violation(*findings, requirement="session.ended-404")


@requirement("session.outlives-connection")
def test_session_works_on_a_new_connection(mcp: ClientSession) -> None:
    _id_of(mcp)
    http(mcp).client.drop_idle()
    pause(mcp)
    sent = mcp.probe(idle_request(mcp))  # with `post`, a 404 would prevent this check as it does the rest
    assert isinstance(sent.delivery, HttpExchange)
    answer = Answer(sent.delivery, next(iter(sent.replies), None), sent.traffic)
    assert answer.served, f"Once its connection had closed, a request in the session got {answer}."


@requirement("session.isolated")
@RAW_POSTS
def test_sessions_work_side_by_side(mcp: ClientSession, mcp_context: CheckContext) -> None:
    _id_of(mcp)
    if mcp_context.device.capacity.sessions == 1:
        mcp_context.device.capacity.require_no_overflow()
    assert mcp_context.device.capacity.sessions != 1, "The device keeps only one session at a time."
    body = jsonrpc.encode(jsonrpc.request(next_id(), mcp.carrier))
    post(mcp, body=body)
    other = mcp_context.connect()
    assert post(other, body=body).served, "A request id that another session had used was refused."
    answer = post(mcp)
    assert answer.served, "Opening a second session ended the first."
    named = answer.exchange.headers.get(SESSION_HEADER.lower())
    assert named == _id_of(mcp) or named != _id_of(other), (
        "A reply in one session gave away the id of another."
    )
    mcp_context.release(other)
    assert post(mcp).served, "Ending one session ended another."


@requirement("session.isolated")
def test_messages_stay_in_their_session(mcp_context: CheckContext) -> None:
    private = [each for each in calls_that_send(mcp_context) if each.sent(PROGRESS) or each.sent(UPDATED)]
    calls = some([each for each in private if not asks_client(each)], "no allowed tool causes a notification")
    bystander = mcp_context.connect()
    _id_of(bystander)
    get_stream(bystander)
    caller = mcp_context.connect()
    ask_for_notifications(caller)
    for effect in calls:
        caller.settle(start_call(caller, effect, effect.name))
    pause(bystander, DELIVERY_LAG_S)
    expect_none(
        Finding(f"{method} for one session reached another.", bystander.received(method)[0])
        for method in (PROGRESS, UPDATED)
        if bystander.received(method)
    )


@requirement("session.table-recovers")
def test_full_session_table_recovers(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    mcp_context.device.capacity.require_no_overflow()
    _delete(mcp := mcp_context.connect())
    opening = initialize_params(mcp.revision)

    def open_one() -> bool:
        body = jsonrpc.encode(jsonrpc.request(next_id(), "initialize", opening))
        answer = post(mcp, {SESSION_HEADER: None, VERSION_HEADER: None}, body)
        assert not answer.swallowed, f"With many sessions open, initialize got {answer} and no reply."
        return answer.reply is not None and not answer.reply.is_error

    for _ in range((mcp_context.profile.limits.sessions or USUAL_SESSIONS) + 2):
        if not open_one():
            break
    mcp.close()  # deletes them all
    assert open_one(), "After every session was deleted, initialize was still refused."

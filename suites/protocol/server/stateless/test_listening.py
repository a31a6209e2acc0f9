"""subscriptions/listen. Rules judge each notification; these checks draw them."""

import time

import pytest

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.client.stateless import StatelessSession
from hil.device.context import CheckContext
from hil.errors import Blocked, CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig, encode
from hil.wire.stateless import ACKNOWLEDGED, FILTERS, LISTEN
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.support.arrivals import pause
from suites.support.checks import expect_none, some
from suites.support.full_client import MAX_SUBSCRIPTIONS, full_client
from suites.support.listening import require_acknowledged, why_unreadable
from suites.support.tool_effect import Effect
from suites.support.tool_survey import ANNOUNCEMENT_S, await_late_messages, effects

pytestmark = pytest.mark.conformance

VISITS = 12  # more than a device has sockets or slots
UNRELATED_URI = "mcp-hil://no/such/resource"


@pytest.fixture
def client(mcp_context: CheckContext) -> StatelessSession:
    mcp = stateless(full_client(mcp_context))
    if not mcp.transport.listen():
        raise SkipCheck(
            f"over {mcp.transport.name}, the device has no room for a subscription beside requests"
        )
    return mcp


@pytest.fixture
def wanted(client: StatelessSession) -> Json:
    """All that the device says it can announce."""
    everything = client.list_changes()
    if client.declares("resources", "subscribe") and client.resources():
        everything["resourceSubscriptions"] = [each["uri"] for each in client.resources()[:MAX_SUBSCRIPTIONS]]
    if not everything:
        raise SkipCheck("the device declares neither listChanged nor subscribe")
    return everything


@pytest.fixture
def triggers(mcp_context: CheckContext, wanted: Json) -> dict[str, Effect]:
    """For each kind of notification, a call that brings it each time."""
    found = {
        method: effect
        for effect in sorted(effects(mcp_context), key=lambda effect: -effect.seconds)
        for method in effect.causes & FILTERS.keys()
        if effect.reply and FILTERS[method] in wanted
    }
    some(list(found), "no allowed tool makes the device announce a change: allow one that does")
    return found


@requirement("subscriptions.acknowledged")
@pytest.mark.parametrize("kind", [int, str], ids=["number", "string"])
def test_acknowledgement_comes_first(client: StatelessSession, wanted: Json, kind: type) -> None:
    sent = client.open_subscription(wanted, id=kind(next_id()))
    client.wait(lambda: sent.notices or sent.replies or sent.delivery.finished)
    first = sent.notices[0]["method"] if sent.notices else None
    if sent.refused and kind is int and _was_granted(client, wanted):
        raise CheckPrevented(blocked_by="subscriptions.recover")
    if sent.refused and kind is str:
        client.cancel(_acknowledged(client, wanted))
    if first != ACKNOWLEDGED and (broken := why_unreadable(sent.delivery)):
        raise CheckPrevented(blocked_by=broken)
    assert first == ACKNOWLEDGED, f"{LISTEN} got {first or sent.summary} before any acknowledgement."


@requirement("subscriptions.granted")
def test_acknowledgement_grants_what_was_asked_for(client: StatelessSession, wanted: Json) -> None:
    findings = []
    for member, value in wanted.items():
        sent = _acknowledged(client, dict.fromkeys(client.list_changes(), False) | {member: value})
        granted = dig(sent.notices[0], "params", "notifications")
        client.cancel(sent)
        names = {name for name in FILTERS.values() if dig(granted, name)}
        texts = [f"{name} is granted, though it was not asked for." for name in sorted(names - {member})]
        texts += [] if member in names else [f"{member} is declared, but not granted."]
        findings += [Finding(text, sent) for text in texts]
    expect_none(findings)


@requirement("subscriptions.filter")
def test_subscription_carries_only_what_it_asked_for(
    mcp_context: CheckContext, client: StatelessSession, wanted: Json, triggers: dict[str, Effect]
) -> None:
    nothing_changed = dict.fromkeys(client.list_changes(), False)
    filters = [{member: value} for member, value in wanted.items()]
    for each in [nothing_changed | {"resourceSubscriptions": [UNRELATED_URI]}, *filters]:
        sent = client.open_subscription(each)
        for effect in dict.fromkeys(triggers.values()):
            client.call_tool(effect.name, effect.arguments)
        await_late_messages(mcp_context, client)
        client.cancel(sent)
    if found := mcp_context.breaches_of("subscriptions.filter"):
        raise Blocked(found[0], requirement="subscriptions.filter")


@requirement("subscriptions.concurrent")
def test_subscriptions_stand_side_by_side(
    client: StatelessSession, wanted: Json, triggers: dict[str, Effect]
) -> None:
    first = _acknowledged(client, wanted)
    method = _working(client, first, triggers)
    if (second := client.open_subscription(wanted)).refused:
        raise SkipCheck("the device takes one subscription at a time")
    assert _told(client, method, triggers, first, second), (
        "Of two subscriptions, only one is told of a change."
    )
    client.cancel(first)
    assert _told(client, method, triggers, second), "Ending one subscription silences the other."


@requirement("subscriptions.cancelled")
def test_cancelled_subscription_is_silent(
    mcp_context: CheckContext, client: StatelessSession, wanted: Json, triggers: dict[str, Effect]
) -> None:
    if client.transport.finishes_deliveries:
        raise SkipCheck("over HTTP, a subscription ends with its connection")
    sent = _acknowledged(client, wanted)
    method = _working(client, sent, triggers)
    client.cancel(sent)
    await_late_messages(mcp_context, client)
    sent.notices.clear()
    client.call_tool(triggers[method].name, triggers[method].arguments)
    await_late_messages(mcp_context, client)
    assert not sent.notices, "Notifications go on after their subscription was cancelled."


@requirement("subscriptions.graceful-end")
def test_subscription_does_not_just_stop(client: StatelessSession, wanted: Json) -> None:
    sent = _acknowledged(client, wanted)
    client.fence()
    pause(client, client.quiet_period / 5)
    ended = client.transport.exhausted(sent.delivery)
    assert sent.replies or not ended, "The stream of a subscription ended with no response."


@requirement("subscriptions.recover")
def test_subscriptions_come_and_go(client: StatelessSession, wanted: Json) -> None:
    if not _was_granted(client, wanted):
        client.cancel(_acknowledged(client, wanted))
    for _ in range(VISITS):
        client.cancel(_when_there_is_room(client, wanted))


def _acknowledged(mcp: StatelessSession, wanted: Json) -> Sent:
    if (sent := mcp.open_subscription(wanted)).refused and _was_granted(mcp, wanted):
        raise CheckPrevented(blocked_by="subscriptions.recover")
    require_acknowledged(sent)
    return sent


def _was_granted(mcp: StatelessSession, wanted: Json) -> bool:
    """Earlier in the run. If it is refused now, those subscriptions have used something up."""
    return encode(wanted) in mcp.transport.endpoint.observed.granted_filters


def _when_there_is_room(mcp: StatelessSession, wanted: Json) -> Sent:
    """Firmware may notice that a client has left only when it next writes to it."""
    deadline = time.monotonic() + mcp.transport.endpoint.stream_release_s
    while not (sent := mcp.open_subscription(wanted)).notices:
        assert time.monotonic() < deadline, f"After others had ended, a subscription got {sent.summary}."
        mcp.cancel(sent)
        pause(mcp, mcp.quiet_period)
    return sent


def _working(mcp: ClientSession, sent: Sent, triggers: dict[str, Effect]) -> str:
    for method in triggers:
        if _told(mcp, method, triggers, sent):
            return method
    raise SkipCheck("no allowed tool makes the device announce a change each time: allow one that does")


def _told(mcp: ClientSession, method: str, triggers: dict[str, Effect], *subscriptions: Sent) -> bool:
    for sent in subscriptions:
        sent.notices.clear()
    mcp.call_tool(triggers[method].name, triggers[method].arguments)
    return mcp.wait(
        lambda: all(any(each["method"] == method for each in sent.notices) for sent in subscriptions),
        ANNOUNCEMENT_S,
    )

"""Subscriptions to resources, and announcements of change."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.protocol.server.support.client_state import update_trigger
from suites.protocol.server.support.offerings import silent_about
from suites.protocol.server.support.other_clients import has_separate_sessions
from suites.protocol.server.support.watching import MAX_WATCHED, announced, read, updates, watch
from suites.support.checks import expect_none, requires
from suites.support.full_client import full_client
from suites.support.listening import require_acknowledged
from suites.support.tool_survey import await_late_messages, effects

pytestmark = pytest.mark.conformance

LIST_CHANGED = "notifications/resources/list_changed"


@requirement("resources.subscribe")
@requires("resources", "subscribe")
def test_subscribing_and_unsubscribing_are_accepted(mcp: ClientSession) -> None:
    if not (uris := [resource["uri"] for resource in mcp.resources()][:MAX_WATCHED]):
        raise SkipCheck("the device lists no resources")
    if mcp.stateless and not mcp.transport.listen():
        raise SkipCheck(
            f"over {mcp.transport.name}, the device has no room for a subscription beside requests"
        )
    accepted = mcp.subscribe(uris)
    if mcp.stateless and not accepted and not (sent := mcp.history[-1]).refused:
        require_acknowledged(sent)
    assert accepted, "Every subscription was refused, though the capability is declared."
    assert all(map(mcp.unsubscribe, accepted)), "resources/unsubscribe was refused."


@requirement("resources.updated")
def test_changes_are_announced(mcp_context: CheckContext) -> None:
    expect_none(watch(mcp_context).unannounced)
    update_trigger(mcp_context)


@requirement("resources.updated-only-subscribed")
def test_updates_stop_after_unsubscribing(mcp_context: CheckContext) -> None:
    update_trigger(mcp_context)
    expect_none(watch(mcp_context).unwanted)


@requirement("resources.own-subscriptions")
def test_each_client_has_its_own_subscriptions(mcp_context: CheckContext) -> None:
    # Not by a marker, which would try every tool again on each transport.
    if not has_separate_sessions(mcp_context):
        raise SkipCheck(f"all clients share one session on {mcp_context.transport}")
    trigger = update_trigger(mcp_context)
    uri, subscriber, other = trigger.uri, full_client(mcp_context), full_client(mcp_context)
    if not (subscriber.listen() and other.listen()):
        raise SkipCheck("the device does not let two clients listen at once")
    subscriber.subscribe([uri])
    trigger.fire(mcp_context, subscriber)
    assert announced(subscriber, uri), "A subscriber gets no updates while another client is listening."
    await_late_messages(mcp_context, other)
    assert not updates(other, uri), "A client that never subscribed gets another client's updates."

    other.subscribe([uri])
    other.unsubscribe(uri)
    trigger.fire(mcp_context, subscriber)
    assert announced(subscriber, uri), "A subscription ends when another client subscribes and unsubscribes."

    await_late_messages(mcp_context, subscriber)
    subscriber.take_calls()
    states = [read(subscriber, uri)]
    for arguments in trigger.calls:
        other.call_tool(trigger.tool, arguments)
        states.append(read(subscriber, uri))
    if len(states) == 3 and states[0] == states[2] != states[1]:  # changed and put back, so not by itself
        assert announced(subscriber, uri), "A subscriber is not told of a change that another client made."


@requirement("resources.list-changed")
@requires("resources", "listChanged")
def test_changes_to_the_list_are_announced(mcp: ClientSession, mcp_context: CheckContext) -> None:
    changes = [effect for effect in effects(mcp_context) if "resources/list" in effect.changed_lists]
    if not changes and not any(effect.sent(LIST_CHANGED) for effect in effects(mcp_context)):
        raise SkipCheck("no allowed tool was seen to change the list of resources: allow one that does")
    expect_none(
        Finding(f"{effect.name} changes the list of resources, but no notification says so.", effect)
        for effect in silent_about(LIST_CHANGED, changes)
    )

"""STATE_CHANGED, and domain events by callback and by queue."""

import pytest

from hil.plugin import requirement
from suites.protocol.service.support.documented import LOW_POWER, MOVES
from suites.protocol.service.support.hub import (
    ANY_EVENT,
    INBOX_DEPTH,
    INVALID_STATE,
    NOT_FOUND,
    OK,
    SERVICE,
    STATE_CHANGED,
    Hub,
    Report,
    shown,
)
from suites.support.checks import expect_none

pytestmark = SERVICE

WAYS = ("callback", "queue")
# deinit of a started service may or may not pass through INITIALIZED.
TRANSITIONS = [(state, step) for state, step in MOVES if step != "deinit" or state == "INITIALIZED"]


def _subscribed(hub: Hub, *subscriptions: tuple[str, int]) -> None:
    hub.bring_to("RUNNING")
    for way, event in subscriptions:
        hub.event(way, event)


def _heard(hub: Hub, *reports: Report) -> list[str]:
    """The deliveries in these reports, and those that waited in the queue."""
    return [line for report in (*reports, hub.event("drain")) for line in report.lines(*WAYS)]


def _expect(what: str, found: list[str], due: list[str]) -> None:
    assert found == due, f"{what} gave {shown(found)}, not {shown(due)}."


@requirement("service.state-events")
@pytest.mark.parametrize(("state", "operation"), TRANSITIONS)
def test_transition_is_published(hub: Hub, state: str, operation: str) -> None:
    hub.bring_to(state)
    report = hub.operate(operation)
    due = [f"changed {state}>{report.state()}"] if report.state() != state else []
    _expect(f"{operation} in {state}", report.lines("changed"), due)


@requirement("service.state-events")
def test_fall_into_error_is_published(hub: Hub) -> None:
    hub.bring_to("RUNNING")
    report = hub.operate("pause", failing=True)
    due = [f"changed RUNNING>{report.state()}"] if report.state() != "RUNNING" else []
    _expect("A failing pause", report.lines("changed"), due)


@requirement("service.state-events")
def test_nothing_is_published_without_a_transition(hub: Hub) -> None:
    hub.bring_to("RUNNING")
    reports = {operation: hub.operate(operation) for operation in ("start", "resume", *LOW_POWER)}
    expect_none(
        f"{operation} left the service RUNNING, but gave {shown(report.lines('changed'))}."
        for operation, report in reports.items()
        if report.state() == "RUNNING" and report.lines("changed")
    )


@requirement("service.state-events")
def test_transitions_reach_a_queue_in_order(hub: Hub) -> None:
    _subscribed(hub, ("queue", STATE_CHANGED))
    told = [line for step in ("pause", "resume", "stop") for line in hub.operate(step).lines("changed")]
    _expect("pause, resume and stop", _heard(hub), [line.replace("changed", "queue") for line in told])


@requirement("service.delivery")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("wanted", [7, ANY_EVENT], ids=["one-id", "any-id"])
def test_subscriber_gets_its_events_in_order(hub: Hub, way: str, wanted: int) -> None:
    _subscribed(hub, (way, wanted))
    published = [(7, 1), (8, 2), (7, 3)]
    reports = [hub.event("publish", event, payload) for event, payload in published]
    due = [f"{way} event {event} payload {data}" for event, data in published if wanted in (event, ANY_EVENT)]
    _expect("Publishing 7, 8 and 7", _heard(hub, *reports), due)
    expect_none(f"Publishing returned {report.result}." for report in reports if report.result != OK)


@requirement("service.delivery")
def test_each_subscriber_gets_the_event(hub: Hub) -> None:
    _subscribed(hub, ("callback", 7), ("queue", 7), ("callback", ANY_EVENT))
    due = [f"{way} event 7 payload 1" for way in ("callback", "callback", "queue")]
    _expect("Publishing to three subscribers", _heard(hub, hub.event("publish", 7, 1)), due)


@requirement("service.delivery")
def test_events_stay_in_their_domain(hub: Hub) -> None:
    _subscribed(hub, ("callback", ANY_EVENT), ("queue", ANY_EVENT))
    hub.bring_to("RUNNING", service=1)
    _expect("The event of another service", _heard(hub, hub.event("publish", 7, service=1)), [])


@requirement("service.delivery")
def test_unsubscribing_ends_only_that_subscription(hub: Hub) -> None:
    _subscribed(hub, ("callback", 7), ("callback", 8))
    results = [hub.event("unsubscribe", 7).result for _ in range(2)]
    heard = _heard(hub, hub.event("publish", 7, 1), hub.event("publish", 8, 2))
    _expect("Publishing 7 and 8 after leaving 7", heard, ["callback event 8 payload 2"])
    _expect("Unsubscribing twice", results, [OK, NOT_FOUND])


@requirement("service.delivery")
def test_event_id_zero_is_refused(hub: Hub) -> None:
    _subscribed(hub, ("callback", ANY_EVENT))
    zero = hub.event("publish", 0)
    _expect("Publishing the id 0", [zero.result, *zero.lines(*WAYS)], ["ESP_ERR_INVALID_ARG"])


@requirement("service.delivery")
@pytest.mark.parametrize("action", ["callback", "unsubscribe"], ids=["subscribe", "unsubscribe"])
def test_subscribers_of_an_ended_service_are_refused(hub: Hub, action: str) -> None:
    hub.bring_to("UNINITIALIZED")
    _expect("A call after deinit", [hub.event(action, 7).result], [INVALID_STATE])


@requirement("service.release-once")
@pytest.mark.parametrize(
    "ways",
    [[], ["callback"], ["queue"], ["queue", "callback", "queue"]],
    ids=lambda ways: "+".join(ways) or "none",
)
def test_payload_is_released_once_after_its_last_use(hub: Hub, ways: list[str]) -> None:
    _subscribed(hub, *((way, 7) for way in ways))
    reports = hub.event("publish", 7, 42), hub.event("drain")
    story = [line for report in reports for line in report.lines(*WAYS, "released")]
    _expect("One event", [line for line in story if line.startswith("released")], ["released 42"])
    assert story[-1] == "released 42", "The payload was released before its last delivery."


@requirement("service.release-once")
@pytest.mark.parametrize(("state", "event"), [("RUNNING", 0), ("UNINITIALIZED", 7)], ids=["id-0", "no-hub"])
def test_refused_payload_is_released_once(hub: Hub, state: str, event: int) -> None:
    hub.bring_to(state)
    report = hub.event("publish", event, 42)
    _expect("A refused event", report.lines("released"), ["released 42"])
    assert report.result != OK, "An event that cannot be published was not refused."


@requirement("service.release-once")
def test_payload_for_a_full_queue_is_released_once(hub: Hub) -> None:
    _subscribed(hub, ("queue", 7))
    payloads = range(INBOX_DEPTH + 2)
    reports = [*(hub.event("publish", 7, payload) for payload in payloads), hub.event("drain")]
    released = sorted(line for report in reports for line in report.lines("released"))
    _expect("More events than the queue holds", released, [f"released {payload}" for payload in payloads])

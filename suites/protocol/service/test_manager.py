"""Registration, lookup, and starting and stopping in batches."""

import pytest

from hil.plugin import requirement
from suites.protocol.service.support.hub import NOT_FOUND, OK, SERVICE, Hub, shown
from suites.support.checks import expect_none

pytestmark = SERVICE

RIVALS, ROUNDS = 3, 10


@requirement("service.registration")
def test_services_come_and_go(hub: Hub) -> None:
    before = hub.operate("init").registered
    for _ in range(2):
        report = hub.register()
        assert (report.result, report.registered) == (OK, before + 1), (
            f"Registering returned {report.result}, and changed the count by {report.registered - before}."
        )
        report = hub.step("unregister", service=0)
        assert (report.result, report.registered) == (OK, before), (
            f"Unregistering returned {report.result}, and left the count {report.registered - before} up."
        )


@requirement("service.registration")
def test_service_is_registered_only_once(hub: Hub) -> None:
    once = hub.add().registered
    assert hub.register().registered == once, "Registering a service again added it a second time."


@requirement("service.registration")
def test_unknown_service_cannot_be_unregistered(hub: Hub) -> None:
    before = hub.add(1).registered
    hub.bring_to("INITIALIZED")
    report = hub.step("unregister", service=0)
    assert report.result == NOT_FOUND, f"Unregistering an unknown service returned {report.result}."
    assert report.registered == before, "Unregistering an unknown service changed the count."


@requirement("service.registration")
def test_description_that_is_not_json_is_refused(hub: Hub) -> None:
    hub.bring_to("INITIALIZED")
    result = hub.register(tools=1, bad_json=True).result
    assert result == "ESP_FAIL", f"Tool descriptions that are not JSON gave {result}, not ESP_FAIL."


@requirement("service.lookup")
def test_service_is_found_by_its_whole_name(hub: Hub) -> None:
    for service in (1, 10, 2):
        hub.add(service)
    hub.step("unregister", service=2)
    due = {"svc1": "svc1", "svc10": "svc10", "svc2": None, "svc": None, "svc100": None}
    reports = {name: hub.step("find", key=name) for name in due}
    expect_none(
        f"Looking for {name} returned {report.result} and {report.found() or 'nothing'}."
        for name, report in reports.items()
        if (report.result, report.found()) != (OK if due[name] else NOT_FOUND, due[name])
    )


@requirement("service.lookup")
def test_category_is_walked_by_index(hub: Hub) -> None:
    for service, category in enumerate(["audio", "display", "audio", "audio2"]):
        hub.add(service, category=category)
    hub.add(4)
    reports = [hub.step("find", key="audio", index=index) for index in range(3)]
    found = sorted(report.found() or report.result for report in reports[:2])  # no order is promised
    assert found == ["svc0", "svc2"], f"The category of svc0 and svc2 holds {shown(found)}."
    assert reports[2].result == NOT_FOUND, f"An index past the end returned {reports[2].result}."


@requirement("service.batch")
@pytest.mark.parametrize(
    ("operation", "before", "after"),
    [
        ("start", "INITIALIZED", "RUNNING"),
        ("stop", "RUNNING", "INITIALIZED"),
        ("stop", "PAUSED", "INITIALIZED"),
    ],
    ids=["start", "stop", "stop-paused"],
)
def test_batch_reaches_all_that_do_not_skip_it(hub: Hub, operation: str, before: str, after: str) -> None:
    flags = [None, "skip_start", "skip_stop"]
    for service, flag in enumerate(flags):
        hub.add(service, before, **({flag: True} if flag else {}))
    hub.bring_to(before, len(flags))
    report = hub.step(f"{operation}_all")
    due = {f"with {flag or 'no flag'}": before if flag == f"skip_{operation}" else after for flag in flags}
    expect_none(
        f"After {operation}_all, a service {kind} is {report.state(service)}."
        for service, (kind, state) in enumerate({**due, "that is not registered": before}.items())
        if report.state(service) != state
    )
    assert report.result == OK, f"{operation}_all returned {report.result}."


@requirement("service.batch")
@pytest.mark.parametrize(("operation", "before"), [("start", "INITIALIZED"), ("stop", "RUNNING")])
def test_batch_that_claims_success_goes_past_a_failure(hub: Hub, operation: str, before: str) -> None:
    for service in range(3):
        hub.add(service, before)
    hub.step("sabotage", service=1, operation=operation)
    report = hub.step(f"{operation}_all")
    left_out = before in (report.state(0), report.state(2))
    assert not (left_out and report.result == OK), f"{operation}_all gave up at a failure, yet returned {OK}."


@requirement("service.batch-failure")
@pytest.mark.parametrize(("operation", "before"), [("start", "INITIALIZED"), ("stop", "RUNNING")])
def test_batch_reports_a_failure(hub: Hub, operation: str, before: str) -> None:
    hub.add(0, before)
    hub.step("sabotage", service=0, operation=operation)
    result = hub.step(f"{operation}_all").result
    assert result != OK, f"{operation}_all returned {OK}, though a service failed to {operation}."


@requirement("service.auto-start")
@pytest.mark.parametrize(
    ("auto_start", "due"), [(True, "RUNNING"), (False, "INITIALIZED")], ids=["on", "off"]
)
def test_registering_starts_a_service_only_if_asked(hub: Hub, auto_start: bool, due: str) -> None:
    hub.step("reset", auto_start=auto_start)
    state = hub.add().state()
    hub.step("reset")
    assert state == due, f"With auto_start_services {str(auto_start).lower()}, a new service is {state}."


@requirement("service.thread-safe")
def test_several_tasks_use_the_manager_at_once(hub: Hub) -> None:
    before = hub.add().registered
    report = hub.step("contend", rounds=ROUNDS)
    flawless = {f"rival{rival} right {ROUNDS}" for rival in range(RIVALS)}
    assert flawless <= set(report.trace), "While other tasks used the manager, one got a wrong answer."
    assert report.registered == before, "After several tasks had come and gone, the count was wrong."

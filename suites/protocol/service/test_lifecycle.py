"""Every operation in every state, with hooks that succeed and hooks that fail."""

import pytest

from hil.plugin import requirement
from suites.protocol.service.support.documented import CELLS, LOW_POWER, LOW_POWER_CELLS, MOVES, departures
from suites.protocol.service.support.hub import HOOK_ERROR, OK, SERVICE, Hub
from suites.support.checks import expect_none

pytestmark = SERVICE

LEADS_TO_ERROR = [("INITIALIZED", "start"), ("RUNNING", "stop"), ("RUNNING", "pause"), ("PAUSED", "resume")]


@requirement("service.control")
def test_reset_forgets_the_services(hub: Hub) -> None:
    hub.operate("init")
    assert not hub.step("reset").services, "A service outlived hub.reset."


@requirement("service.transitions")
@pytest.mark.parametrize(("state", "operation"), CELLS)
def test_operation(hub: Hub, state: str, operation: str) -> None:
    hub.bring_to(state)
    expect_none(departures(hub.operate(operation), state, operation))


@requirement("service.failing-hook")
@pytest.mark.parametrize(("state", "operation"), MOVES)
def test_failing_hook(hub: Hub, state: str, operation: str) -> None:
    hub.bring_to(state)
    expect_none(departures(hub.operate(operation, failing=True), state, operation, failing=True))


@requirement("service.low-power")
@pytest.mark.parametrize(("state", "operation"), LOW_POWER_CELLS)
def test_low_power_hook(hub: Hub, state: str, operation: str) -> None:
    hub.bring_to(state)
    expect_none(departures(hub.operate(operation), state, operation))


@requirement("service.low-power")
@pytest.mark.parametrize("operation", LOW_POWER)
def test_failing_low_power_hook(hub: Hub, operation: str) -> None:
    hub.bring_to("RUNNING")
    expect_none(departures(hub.operate(operation, failing=True), "RUNNING", operation, failing=True))


@requirement("service.last-error")
def test_no_error_is_on_record_at_first(hub: Hub) -> None:
    errors = {hub.operate(step).status().last_error for step in ("init", "start", "pause", "resume", "stop")}
    expect_none(f"Nothing failed, but the last error is {error}." for error in sorted(errors - {OK}))


@requirement("service.last-error")
@pytest.mark.parametrize(("state", "operation"), LEADS_TO_ERROR)
def test_error_of_a_hook_is_kept(hub: Hub, state: str, operation: str) -> None:
    hub.bring_to(state)
    kept = hub.operate(operation, failing=True).status().last_error
    assert kept == HOOK_ERROR, f"on_{operation} returned {HOOK_ERROR}, but the last error is {kept}."


@requirement("service.last-error")
def test_error_outlasts_a_success(hub: Hub) -> None:
    hub.bring_to("INITIALIZED")
    before = hub.operate("start", failing=True).status().last_error
    after = hub.operate("stop").status().last_error
    assert after == before, f"A successful stop changed the last error from {before} to {after}."

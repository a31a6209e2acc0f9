"""How long a task is kept."""

import time

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.tasks.support.calls import (
    ENDED,
    RUNNING,
    TOOL_TASKS,
    created_id,
    get,
    poll,
    wind_up,
)
from suites.protocol.server.tasks.support.survey import quickest, start, survey
from suites.support.checks import expect_none, requires
from suites.support.durations import moment

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]

TEN_YEARS_MS = 10 * 365 * 24 * 3600 * 1000
LONGEST_AWAITED_S = 10
TIMEOUTS_TO_REMOVE = 3


@requirement("tasks.ttl")
def test_task_outlasts_its_result(mcp_context: CheckContext) -> None:
    kept = [
        run.last_state
        for run in survey(mcp_context).runs
        if run.last_state and not (run.states[0].is_error or run.cancellation or run.outlived_ttl)
    ]
    if not kept:
        raise SkipCheck("no task was seen again within its ttl")
    expect_none(
        Finding(f"Within the ttl of a task, tasks/get got {state.summary}.", state)
        for state in kept
        if state.is_error
    )


@requirement("tasks.ttl")
def test_task_lasts_for_a_short_ttl(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id, started, ttl = _short_lived(mcp_context, mcp)
    pause(mcp, started + ttl * 0.7 - time.monotonic())
    state = get(mcp, task_id)
    if time.monotonic() - started >= ttl * 0.95:
        raise CheckPrevented("the device answered too slowly to tell")
    assert not state.is_error, f"Well within the ttl that it reported, tasks/get got {state.summary}."


@requirement("tasks.expired-removed")
def test_expired_task_is_removed(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id, _, ttl = _short_lived(mcp_context, mcp)
    patience = ttl + TIMEOUTS_TO_REMOVE * mcp.transport.endpoint.timeout
    gone = poll(mcp, task_id, during=RUNNING + ENDED, seconds=patience)[-1].is_error
    if not gone:  # some firmware tidies up only when it needs the room
        wind_up(mcp, start(mcp, *quickest(mcp_context)))
    assert gone or get(mcp, task_id).is_error, "A task is still there long after its ttl has passed."


@requirement("tasks.ttl-limit")
def test_ttl_has_a_limit(mcp_context: CheckContext, mcp: ClientSession) -> None:
    tool, arguments = quickest(mcp_context)
    if task_id := created_id(mcp.call_tool(tool["name"], arguments, task={"ttl": TEN_YEARS_MS})):
        state = poll(mcp, task_id)[-1]
        granted = 0 if state.is_error else state.result.get("ttl", 0)
        assert granted not in (None, TEN_YEARS_MS), "A task is granted a ttl of ten years or more."


def _short_lived(context: CheckContext, mcp: ClientSession) -> tuple[str, float, float]:
    """A new task's id, a time before its creation, and the seconds that it is to be kept."""
    context.require_nightly()
    call, wanted_ms = quickest(context), round(5000 * moment(context))
    started = time.monotonic()
    task_id = start(mcp, *call, wanted_ms)
    state = get(mcp, task_id)
    ttl = None if state.is_error else state.result.get("ttl")
    if not isinstance(ttl, int | float) or ttl > LONGEST_AWAITED_S * 1000:
        wind_up(mcp, task_id)
        raise SkipCheck("the device grants no ttl that is short enough to wait for")
    return task_id, started, ttl / 1000

"""A task's state: tasks/get, status notifications, and the changes between them."""

import itertools
import re
from datetime import datetime

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.tasks.support.calls import ENDED, TOOL_TASKS, get
from suites.protocol.server.tasks.support.survey import Run, Survey, ended_task, survey
from suites.support.checks import expect_none, requires

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]

STAMPS = ("createdAt", "lastUpdatedAt")
CLOCK_TICK_S = 0.1  # of a clock that shows fractions of a second, at most


@requirement("tasks.get")
def test_new_task_can_be_read(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"tasks/get of a new task got {run.states[0].summary}.", run.states[0])
        for run in survey(mcp_context).runs
        if run.states[0].is_error and not run.outlived_ttl
    )


@requirement("tasks.get")
def test_get_returns_the_task_that_it_names(mcp_context: CheckContext, mcp: ClientSession) -> None:
    for task_id in [ended_task(mcp_context, mcp) for _ in range(2)]:
        named = dig(get(mcp, task_id).message, "result", "taskId")
        assert named in (task_id, None), "tasks/get returned another task than the one that it named."


@requirement("tasks.transitions")
def test_ended_task_keeps_its_status(mcp_context: CheckContext) -> None:
    seen = survey(mcp_context)
    if not seen.ended:
        raise SkipCheck("no allowed task was seen to end: allow a quicker one, or raise --mcp-timeout")
    expect_none(
        Finding(f"A task was both {one['status']} and, later, {other['status']}.", one, other)
        for run in seen.ended
        for states in (_polled(run), _announced(seen, run), _outcomes(seen, run))
        for one, other in itertools.pairwise(states)
        if one["status"] in ENDED and other["status"] != one["status"]
    )


@requirement("tasks.timestamps")
def test_timestamps_are_iso_8601(mcp_context: CheckContext) -> None:
    seen = survey(mcp_context)
    expect_none(
        Finding(f"{key} is not an ISO 8601 date and time.", state)
        for run in seen.tasks
        for state in (*_polled(run), *_announced(seen, run))
        for key in STAMPS
        if isinstance(state.get(key), str)
        and _instant(state[key]) is None  # else the schema's rule reports it
    )


@requirement("tasks.timestamps")
def test_timestamps_tell_creation_and_last_change(mcp_context: CheckContext) -> None:
    dated = [(run, states) for run in survey(mcp_context).runs if (states := _dated(run))]
    if not dated:
        raise CheckPrevented("its tasks have no readable timestamps", blocked_by="tasks.timestamps")
    expect_none(
        Finding(flaw, states[0], states[-1]) for run, states in dated if (flaw := _misdated(run, states))
    )


@requirement("tasks.failed-status")
def test_task_whose_tool_fails_is_failed(mcp_context: CheckContext) -> None:
    failures = [
        run
        for run in survey(mcp_context).ended
        if run.result and run.result.refused and not run.result.is_error
    ]
    if not failures:
        raise SkipCheck("no allowed task ends in isError: allow a tool that does")
    expect_none(
        Finding("A task whose result has isError is completed.", run.states[-1])
        for run in failures
        if run.status == "completed"
    )


@requirement("tasks.failed-message")
def test_failed_task_says_why(mcp_context: CheckContext) -> None:
    failed = [run.states[-1] for run in survey(mcp_context).ended if run.status == "failed"]
    if not failed:
        raise SkipCheck("no allowed task fails: allow a tool that does")
    expect_none(
        Finding("A failed task has no statusMessage.", state)
        for state in failed
        if not state.result.get("statusMessage")
    )


def _polled(run: Run) -> list[Json]:
    """In the order of the requests, each sent after the last was answered."""
    replies = [*run.states, run.last_state]
    states = [
        run.created.result["task"],
        *(reply.result for reply in replies if reply and not reply.is_error),
    ]
    return [state for state in states if "status" in state]


def _announced(seen: Survey, run: Run) -> list[Json]:
    """Those on one stream, so that their order is certain."""
    own = [each for each in seen.announced(run) if each.param("status")]
    return [each.message["params"] for each in own if each.stream is own[-1].stream]


def _outcomes(seen: Survey, run: Run) -> list[Json]:
    return [state for state in (*_announced(seen, run), *_polled(run)) if state["status"] in ENDED]


def _instant(stamp: object) -> datetime | None:
    if not isinstance(stamp, str) or not re.search(r"\dT\d", stamp.upper()):
        return None
    try:
        return datetime.fromisoformat(stamp.upper())
    except ValueError:
        return None


def _dated(run: Run) -> list[Json]:
    return [state for state in _polled(run) if all(_instant(state.get(key)) for key in STAMPS)]


def _misdated(run: Run, states: list[Json]) -> str | None:
    first, last = states[0], states[-1]
    if _instant(first["createdAt"]) != _instant(last["createdAt"]):
        return "The createdAt of a task changes."
    # Only a clock with fractions of a second is sure to have moved.
    worked = [state for state in states if state["status"] == "working"]
    ticks = re.search(r"\.\d*[1-9]", last["lastUpdatedAt"]) and run.seconds > CLOCK_TICK_S
    if (
        ticks
        and len(worked) > 2
        and last["status"] in ENDED
        and last["lastUpdatedAt"] == first["lastUpdatedAt"]
    ):
        return "lastUpdatedAt stays the same when a task ends."
    return None

"""tasks/list."""

import contextlib
import time

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS
from suites.protocol.server.support.other_clients import has_separate_sessions
from suites.protocol.server.tasks.support.calls import get, listed, wind_up
from suites.protocol.server.tasks.support.survey import ended_task, start, survey
from suites.support.checks import expect_none, requires

pytestmark = [pytest.mark.conformance, requires("tasks", "list")]

QUICK_TASKS, NIGHTLY_TASKS = 5, 24  # enough to fill a page or two
FILL_S = 8.0  # each task takes a few round trips


@requirement("tasks.list-complete")
def test_list_holds_every_task(mcp_context: CheckContext, mcp: ClientSession) -> None:
    ids = _fill(mcp_context, mcp, NIGHTLY_TASKS if mcp_context.settings.nightly else QUICK_TASKS)
    shown = listed(mcp)
    # Asked afterwards, since a task that exists now also existed then.
    missing = [get(mcp, task_id) for task_id in ids if task_id not in shown]
    assert all(state.is_error for state in missing), "tasks/list leaves out a task that tasks/get finds."


@requirement("tasks.list-complete")
def test_list_holds_a_running_task(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if not (slow := survey(mcp_context).slow):
        raise SkipCheck("no allowed task takes a moment: allow one, or give it arguments in a profile")
    task_id = start(mcp, slow[0].tool, slow[0].arguments)
    shown, state = listed(mcp), get(mcp, task_id)
    wind_up(mcp, task_id)
    assert task_id in shown or state.is_error, "tasks/list leaves out a task that has just been created."


@requirement("tasks.list-invalid-cursor")
@pytest.mark.mcp_may_kill
def test_invalid_cursor_is_refused(mcp: ClientSession) -> None:
    expect_none(
        f"tasks/list with {kind} as its cursor got {reply.summary}."
        for kind, cursor in {"a made-up string": "mcp-hil: no such cursor!", "an object": {}}.items()
        if (reply := mcp.request("tasks/list", {"cursor": cursor})).error_code != INVALID_PARAMS
    )


@requirement("tasks.list-complete")
def test_list_holds_what_another_session_can_get(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id, other = ended_task(mcp_context, mcp), _other_session(mcp_context)
    hidden = task_id not in listed(other)
    assert not hidden or get(other, task_id).is_error, "Another session can get a task, but not list it."


@requirement("tasks.list-needs-identity")
def test_list_hides_the_tasks_of_strangers(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if mcp.transport.endpoint.headers:
        raise SkipCheck("sessions with the same credentials may share their tasks")
    other = _other_session(mcp_context)
    task_id = ended_task(mcp_context, mcp)
    assert task_id not in listed(other), "tasks/list shows any client the tasks of all others."


def _other_session(context: CheckContext) -> ClientSession:
    """Not through mcp_transports, which would try all the tools again on each transport."""
    if not has_separate_sessions(context):
        raise SkipCheck(f"{context.transport} has no second session")
    return context.connect()


def _fill(context: CheckContext, mcp: ClientSession, count: int) -> list[str]:
    """Ended tasks: as many as the device takes, and as are made in a short time."""
    deadline = time.monotonic() + FILL_S * (5 if context.settings.nightly else 1)
    ids = [ended_task(context, mcp)]
    with contextlib.suppress(SkipCheck):
        while len(ids) < count and time.monotonic() < deadline:
            ids.append(ended_task(context, mcp))
    return ids

"""New tasks and their ids."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, dig
from suites.protocol.server.tasks.support.calls import (
    ENDED,
    RUNNING,
    TOOL_TASKS,
    created_id,
    get,
    poll,
    status_of,
)
from suites.protocol.server.tasks.support.ids import SAMPLED_IDS, can_be_guessed
from suites.protocol.server.tasks.support.survey import Run, attempts, ended_task, quickest, start, survey
from suites.support.checks import expect_none, requires
from suites.support.durations import moment

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]


@requirement("tasks.create")
def test_tool_that_supports_tasks_becomes_one(mcp_context: CheckContext) -> None:
    # Other refusals may be the tool's own, or a limit on tasks.
    expect_none(
        Finding(
            f"Called as a task, {run.name} got {run.created.summary} and no task.",
            run.created,
        )
        for run in attempts(mcp_context)
        if dig(run.created.message, "result", "task") is None
        and run.valid
        and (not run.created.refused or run.created.error_code in (METHOD_NOT_FOUND, INVALID_REQUEST))
    )


@requirement("tasks.create")
def test_ttl_may_be_left_out(mcp_context: CheckContext, mcp: ClientSession) -> None:
    tool, arguments = quickest(mcp_context)
    reply = mcp.call_tool(tool["name"], arguments, task={})
    poll(mcp, created_id(reply) or start(mcp, tool, arguments))  # skips if it takes no task at all
    assert created_id(reply), f"With an empty task member, tools/call got {reply.summary} and no task."


@requirement("tasks.create-promptly")
def test_task_is_returned_before_its_work_is_done(mcp_context: CheckContext, mcp: ClientSession) -> None:
    seen, seconds = survey(mcp_context), moment(mcp_context)
    held_back = [
        run
        for run in seen.ended
        if run.creation_seconds >= seconds * 0.75 and status_of(run.states[0]) in ENDED
    ]
    if not seen.slow and not held_back:
        raise SkipCheck("no allowed task takes a moment: allow one, or give it arguments in a profile")
    for run in {run.name: run for run in held_back}.values():
        sent = mcp.start("tools/call", {"name": run.name, "arguments": run.arguments, "task": {}})
        prompt = mcp.wait(lambda: sent.replies, seconds * 0.75)  # noqa: B023
        if task_id := created_id(mcp.reply_to(sent)):
            running = status_of(poll(mcp, task_id)[0]) in RUNNING
            assert prompt or running, f"The task for {run.name} is returned only when its work is done."


@requirement("tasks.starts-working")
def test_new_task_is_working(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"A new task has the status {status!r}.", run.created)
        for run in survey(mcp_context).runs
        if (status := dig(run.created.result, "task", "status")) != "working" and not _moved_on(run, status)
    )


@requirement("tasks.unique-ids")
def test_tasks_have_different_ids(mcp_context: CheckContext, mcp: ClientSession) -> None:
    first = ended_task(mcp_context, mcp)
    still_there = not get(mcp, first).is_error
    second = start(mcp, *quickest(mcp_context))
    poll(mcp, second)
    assert not (still_there and first == second), "A new task got the id of one that still exists."


@requirement("tasks.unguessable-ids")
def test_ids_cannot_be_guessed(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if mcp.transport.endpoint.headers:
        raise SkipCheck("with credentials, tasks can be bound to their owner instead")
    ids = [run.id for run in survey(mcp_context).tasks]
    ids += [ended_task(mcp_context, mcp) for _ in range(SAMPLED_IDS - len(ids))]
    if len(set(ids)) == 1:
        raise CheckPrevented(blocked_by="tasks.unique-ids")
    mcp.note(f"(ids: {', '.join(ids)})")
    assert not can_be_guessed(ids), "Task ids are short or differ little, like a counter or a clock."


def _moved_on(run: Run, status: object) -> bool:
    """Whether the task may have reached this status before the response was written."""
    if status == "input_required":
        return bool(run.asked)
    return status in ENDED and status_of(run.states[0]) not in RUNNING

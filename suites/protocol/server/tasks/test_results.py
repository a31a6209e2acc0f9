"""tasks/result."""

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from suites.protocol.server.tasks.support.calls import (
    ENDED,
    RUNNING,
    TOOL_TASKS,
    fetch,
    get,
    status_of,
    task_support,
)
from suites.protocol.server.tasks.support.survey import ended_task, finish, start, survey
from suites.support.checks import expect, expect_none, requires
from suites.support.durations import briefest, takes_a_duration

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]

QUICK_S = 1.5


@requirement("tasks.result")
def test_result_agrees_with_the_status(mcp_context: CheckContext) -> None:
    fetched = [(run, run.result) for run in survey(mcp_context).ended if run.result and not run.outlived_ttl]
    if not fetched:
        raise SkipCheck("no allowed task was seen to end: allow a quicker one, or raise --mcp-timeout")
    expect_none(
        Finding(f"tasks/result of a {run.status} task got {result.summary}.", result)
        for run, result in fetched
        if (run.status == "completed" and result.is_error) or (run.status == "failed" and not result.refused)
    )


@requirement("tasks.result")
def test_result_can_be_fetched_again(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id = ended_task(mcp_context, mcp)
    first, second = fetch(mcp, task_id), fetch(mcp, task_id)
    if second.error_code == INVALID_PARAMS and get(mcp, task_id).is_error:
        raise CheckPrevented(blocked_by="tasks.ttl")
    assert _essence(first) == _essence(second), (
        f"A second tasks/result got {second.summary}, unlike the first."
    )


@requirement("tasks.result")
def test_result_is_that_of_a_plain_call(mcp_context: CheckContext, mcp: ClientSession) -> None:
    comparable = [
        run
        for run in survey(mcp_context).ended
        if task_support(run.tool) == "optional"
        and not run.asked
        and (run.seconds < QUICK_S or takes_a_duration(mcp_context, run.tool) or mcp_context.settings.nightly)
    ]
    if not comparable:
        raise SkipCheck("no quick allowed tool runs both with and without a task: allow one that does")
    expect_none(
        f"As a task, {run.name}{'' if run.valid else ' without arguments'} {difference}."
        for run in comparable
        if (difference := _difference(mcp, run.tool, briefest(mcp_context, run.tool) if run.valid else {}))
    )


@requirement("tasks.result-blocks")
def test_result_waits_for_the_task_to_end(mcp_context: CheckContext, mcp: ClientSession) -> None:
    slow = [run for run in survey(mcp_context).slow if run.status in ENDED]
    if not slow:
        raise SkipCheck("no allowed task takes a moment: allow one, or give it arguments in a profile")
    task_id = start(mcp, slow[0].tool, slow[0].arguments)
    patience = slow[0].seconds + mcp.transport.endpoint.timeout
    early = mcp.request("tasks/result", {"taskId": task_id}, timeout=patience)
    running = status_of(get(mcp, task_id)) in RUNNING
    if running:
        finish(mcp, task_id)
    # The task may have ended just after a refusal.
    elif early.is_error:
        running = not fetch(mcp, task_id).is_error
    finding = f"tasks/result of a running task got {early.summary} without waiting."
    expect(not running, finding, early)


def _essence(reply: Reply) -> object:
    if reply.is_error:
        return reply.error_code, dig(reply.message, "error", "message")
    return reply.result.get("content"), reply.result.get("structuredContent"), reply.refused


def _difference(mcp: ClientSession, tool: Json, arguments: Json | None) -> str | None:
    """Only if the tool gives one answer to each plain call, and another each time as a task."""
    plain: list[Reply] = []
    tasked: list[Reply] = []
    for plain_calls in (1, 2, 1):  # unevenly, or a tool that toggles would look steady
        plain += [mcp.call_tool(tool["name"], arguments) for _ in range(plain_calls)]
        finish(mcp, task_id := start(mcp, tool, arguments))
        tasked.append(fetch(mcp, task_id))
        if any(_essence(reply) == _essence(tasked[-1]) for reply in plain):
            return None
    if len({reply.summary for reply in plain}) > 1 or len({reply.summary for reply in tasked}) > 1:
        return None
    if plain[0].summary != tasked[0].summary:
        return f"gives {tasked[0].summary}, but {plain[0].summary} when called plainly"
    steady = all(_essence(reply) == _essence(plain[0]) for reply in plain)
    return "gives another answer than when called plainly" if steady else None

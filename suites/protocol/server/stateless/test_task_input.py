"""The tasks extension: a task that needs input."""

import pytest

from hil.client.finding import Finding
from hil.client.stateless import StatelessSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.protocol.server.stateless.support.task_runs import (
    UNASKED,
    Run,
    again,
    follow,
    runs,
    task_client,
    update,
)
from suites.protocol.server.tasks.support.calls import get, status_of
from suites.support.checks import expect, expect_none, some

pytestmark = pytest.mark.conformance


@requirement("async.input-arrives")
def test_task_goes_on_with_its_input(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"The task for {run.plain.name} still waits for input that it was given.", run.states[-1])
        for run in _asking(mcp_context)
        if isinstance(due := run.last.get("inputRequests"), dict)
        if run.last.get("status") == "input_required" and all(each in run.answered for each in due.items())
    )


@requirement("async.input-keys")
def test_each_request_has_a_key_of_its_own(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"The task for {run.plain.name} uses one key for two requests.", *run.updates)
        for run in _asking(mcp_context)
        if len(dict(run.answered)) < len(run.answered)
    )


@requirement("async.input-kept")
def test_due_input_is_shown_on_each_poll(mcp_context: CheckContext) -> None:
    mcp, run = _waiting(mcp_context)
    second = get(mcp, run.id)
    due, still = run.last.get("inputRequests"), second.result.get("inputRequests") or {}
    follow(mcp, run)
    kept = not isinstance(due, dict) or all(key in still for key in due)
    finding = "A second tasks/get lacks a request that is still due."
    expect(kept or status_of(second) != "input_required", finding, second)


@requirement("async.input-extra-ignored")
def test_response_that_is_not_due_is_ignored(mcp_context: CheckContext) -> None:
    mcp, run = _waiting(mcp_context)
    reply = update(mcp, run.id, UNASKED)
    status = status_of(get(mcp, run.id))
    follow(mcp, run)
    expect(not reply.is_error, f"tasks/update with a key that is not due got {reply.summary}.", reply)
    expect(
        status == "input_required", "A response under another key was taken for the one that was due.", reply
    )


def _asking(context: CheckContext) -> list[Run]:
    return some([run for run in runs(context) if run.answered], "no task of an allowed tool asks for input")


def _waiting(context: CheckContext) -> tuple[StatelessSession, Run]:
    first, mcp = _asking(context)[0], task_client(context)
    run = follow(mcp, again(mcp, first), until="input_required")
    if run.last.get("status") != "input_required":
        raise SkipCheck(f"the task for {first.plain.name} does not ask for input each time")
    return mcp, run

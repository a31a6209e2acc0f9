"""The server as the one who asks for a task."""

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import dig, same_id
from suites.protocol.server.tasks.support.calls import related_task
from suites.protocol.server.tasks.support.client_tasks import (
    AUGMENTABLE,
    CURSOR,
    task_client,
)
from suites.support.checks import expect_none
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance


@requirement("tasks.client-capability")
def test_client_without_tasks_is_not_asked_for_one(mcp_context: CheckContext) -> None:
    requests = [
        request
        for effect in effects(mcp_context)
        for method in AUGMENTABLE
        for request in effect.sent(method)
    ]
    if not requests:
        raise SkipCheck("no allowed tool samples or elicits: allow one that does")
    expect_none(
        Finding(f"{request['method']} asks for a task, which the client did not offer.", request)
        for request in requests
        if dig(request, "params", "task") is not None
    )


@requirement("tasks.polls-client")
def test_task_is_followed_to_its_end(mcp_context: CheckContext) -> None:
    for task in task_client(mcp_context).tasks:
        assert task.followed, "The server asked the client for a task, and did not follow it to its end."
        if len(task.polls) > 1:
            gap_ms = 1000 * (task.polls[-1] - task.polls[0]) / (len(task.polls) - 1)
            assert gap_ms > task.poll_interval_ms / 2, "The server polls much faster than pollInterval."


@requirement("tasks.fetches-client-input")
def test_task_that_needs_input_is_fetched(mcp_context: CheckContext) -> None:
    told = [
        task for task in task_client(mcp_context).tasks if len(task.polls) > 1 and task.status != "cancelled"
    ]
    if not told:
        raise SkipCheck("the device did not poll until its task needed input")
    for task in told:
        assert task.fetched_as == "input_required", (
            "Told input_required, the server does not call tasks/result."
        )


@requirement("tasks.requests-unrelated")
def test_requests_about_a_task_have_no_metadata(mcp_context: CheckContext) -> None:
    mcp = task_client(mcp_context).mcp
    expect_none(
        Finding(f"The server's tasks/{verb} has related-task metadata.", request)
        for verb in ("get", "list", "result", "cancel")
        for request in mcp.received(f"tasks/{verb}")
        if related_task(request.get("params")) is not None
    )


@requirement("tasks.client-notifications-optional")
def test_server_does_not_wait_for_a_status_notification(mcp_context: CheckContext) -> None:
    waited = any(task.needed_notification for task in task_client(mcp_context).tasks)
    assert not waited, "The server fetches a task's result only after a status notification."


@requirement("tasks.client-cursors-opaque")
def test_cursor_comes_back_unchanged(mcp_context: CheckContext) -> None:
    lists = task_client(mcp_context).mcp.received("tasks/list")
    if not (later_pages := [request for request in lists if dig(request, "params", "cursor") is not None]):
        raise SkipCheck("the device does not page through the client's tasks")
    expect_none(
        Finding(f"The cursor {CURSOR!r} came back changed.", request)
        for request in later_pages
        if request["params"]["cursor"] != CURSOR
    )


@requirement("cancellation.not-for-tasks")
def test_task_is_not_cancelled_with_a_notification(mcp_context: CheckContext) -> None:
    client = task_client(mcp_context)
    expect_none(
        Finding("The server cancels a task with notifications/cancelled.", message)
        for message in client.mcp.received("notifications/cancelled")
        for task in client.tasks
        if any(same_id(dig(message, "params", "requestId"), own) for own in (task.request["id"], task.id))
    )

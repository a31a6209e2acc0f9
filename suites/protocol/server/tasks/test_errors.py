"""Requests about tasks that do not exist."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from suites.protocol.server.tasks.support.calls import TOOL_TASKS, get
from suites.protocol.server.tasks.support.survey import ended_task
from suites.support.checks import expect_none, requires

pytestmark = pytest.mark.conformance

NEEDS = {"get": TOOL_TASKS, "result": TOOL_TASKS, "cancel": ("tasks", "cancel")}
UNKNOWN = {"taskId": "mcp-hil-no-such-task"}
INVALID: dict[str, Json] = {
    "an unknown id": UNKNOWN,
    "an empty id": {"taskId": ""},
    "a long id": {"taskId": "f" * 300},
    "a number as its id": {"taskId": 987_654_321},
    "no id": {},
}


@requirement("tasks.unknown-task")
@pytest.mark.parametrize("verb", NEEDS)
def test_unknown_task_is_refused(mcp: ClientSession, verb: str) -> None:
    mcp.require(*NEEDS[verb])
    expect_none(
        f"tasks/{verb} with {flaw} got {reply.summary}."
        for flaw, params in INVALID.items()
        if (reply := mcp.request(f"tasks/{verb}", params)).error_code != INVALID_PARAMS
    )


@requirement("tasks.unknown-task")
def test_id_is_compared_in_full(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id = ended_task(mcp_context, mcp)
    expect_none(
        f"tasks/get finds a task by {how}."
        for how, near in {"the start of its id": task_id[:-1], "its id and more": f"{task_id}-x"}.items()
        if dig(get(mcp, near).message, "result", "taskId") == task_id
    )


@requirement("tasks.error-messages")
@requires(*TOOL_TASKS)
def test_errors_say_what_went_wrong(mcp: ClientSession) -> None:
    replies = [mcp.request(f"tasks/{verb}", UNKNOWN) for verb in NEEDS if mcp.declares(*NEEDS[verb])]
    if not (errors := [reply for reply in replies if reply.is_error]):
        raise CheckPrevented(blocked_by="tasks.unknown-task")
    expect_none(
        Finding(f"The error for {reply.method} of an unknown task has an empty message.", reply)
        for reply in errors
        if not str(dig(reply.message, "error", "message")).strip()
    )

"""Tasks, and the state of a request, belong to the identity that they were made for."""

from dataclasses import replace

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, NoReply
from hil.plugin import requirement
from hil.transports.http.client import merge_headers
from suites.protocol.server.stateless.support import task_runs
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.stateless.support.rounds import any_with_state
from suites.protocol.server.tasks.support.calls import cancel, fetch, get, listed, wind_up
from suites.protocol.server.tasks.support.survey import ended_task, start, survey
from suites.support.checks import expect_none, requires
from suites.transports.auth.support.guard import MARKS, bearing, further_token

pytestmark = MARKS


@pytest.fixture
def other_user(mcp_context: CheckContext) -> ClientSession:
    """A session of another user."""
    headers = bearing(mcp_context, further_token(mcp_context, "other_user"))
    mcp = mcp_context.open()
    endpoint = mcp.transport.endpoint
    mcp.transport.endpoint = replace(endpoint, headers=merge_headers(endpoint.headers, headers))
    try:
        refused = mcp.initialize(mcp_context.revision).is_error
    except NoReply:
        refused = True
    if refused:
        raise CheckPrevented("the device does not let the other user in: check that token")
    return mcp


@requirement("tasks.bound-to-identity")
def test_task_is_closed_to_other_users(
    mcp_context: CheckContext, mcp: ClientSession, other_user: ClientSession
) -> None:
    task_id = ended_task(mcp_context, mcp)
    replies = [get(other_user, task_id), fetch(other_user, task_id)]
    if mcp.declares("tasks", "cancel") and (slow := survey(mcp_context).slow):
        running = start(mcp, slow[0].tool, slow[0].arguments)
        replies.append(cancel(other_user, running))
        wind_up(mcp, running)
    expect_none(
        Finding(f"{reply.method} works on another user's task.", reply)
        for reply in replies
        if not reply.is_error
    )


@requirement("tasks.list-own-only")
@requires("tasks", "list")
def test_list_hides_other_users_tasks(
    mcp_context: CheckContext, mcp: ClientSession, other_user: ClientSession
) -> None:
    assert ended_task(mcp_context, mcp) not in listed(other_user), "tasks/list shows another user's task."


@requirement("async.bound-to-identity")
def test_task_of_the_extension_is_closed_to_other_users(
    mcp_context: CheckContext, other_user: ClientSession
) -> None:
    mcp = task_runs.task_client(mcp_context)
    other_user.client_capabilities = mcp.client_capabilities
    task_id = task_runs.any_task(mcp_context, mcp).id
    replies = [
        get(other_user, task_id),
        task_runs.update(other_user, task_id, {}),
        cancel(other_user, task_id),
    ]
    # The other two may acknowledge any id, and do nothing.
    blind = not cancel(other_user, task_runs.UNKNOWN_TASK).is_error
    expect_none(
        Finding(f"{reply.method} works on another user's task.", reply)
        for reply in replies[: 1 if blind else 3]
        if not reply.is_error
    )


@requirement("mrtr.state-principal")
def test_state_is_refused_from_other_users(mcp_context: CheckContext, other_user: ClientSession) -> None:
    first = any_with_state(mcp_context)
    reply = first.retry(first.responses, on=stateless(other_user))
    assert not first.took_input(reply), f"{first.effect.name} goes on with another user's requestState."

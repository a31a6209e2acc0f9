"""tasks/cancel."""

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS
from suites.protocol.server.tasks.support.calls import cancel, get, poll, status_of
from suites.protocol.server.tasks.support.survey import Run, ended_task, start, survey
from suites.support.checks import expect, requires

pytestmark = [pytest.mark.conformance, requires("tasks", "cancel")]

TOO_QUICK = "the task ended before it could be cancelled: give it arguments in a profile"


@requirement("tasks.cancel")
def test_running_task_is_cancelled_at_once(mcp_context: CheckContext, mcp: ClientSession) -> None:
    run, reply = _cancelled(mcp_context, mcp)
    state = run.states[0]
    expect(not reply.is_error, f"tasks/cancel of a running task got {reply.summary}.", reply)
    expect(status_of(reply) == "cancelled", f"tasks/cancel returned the status {status_of(reply)!r}.", reply)
    finding = f"Right after tasks/cancel, the task is {run.status}."
    expect(state.is_error or run.status == "cancelled", finding, reply, state)  # it may be deleted at once


@requirement("tasks.cancel-stays")
def test_cancelled_task_stays_cancelled(mcp_context: CheckContext, mcp: ClientSession) -> None:
    run, reply = _cancelled(mcp_context, mcp)
    if reply.is_error or run.last_state is None:
        raise CheckPrevented(blocked_by="tasks.cancel")
    announced = survey(mcp_context).announced(run)
    for state in (run.last_state.message.get("result"), *(each.param() for each in announced)):
        if isinstance(state, dict) and state.get("status") in ("completed", "failed"):
            raise Violation(Finding(f"A cancelled task later became {state['status']}.", state))
    if run.status == "cancelled" and not run.last_state.is_error:
        finding = f"A cancelled task later became {status_of(run.last_state)}."
        expect(status_of(run.last_state) == "cancelled", finding, run.last_state)


@requirement("tasks.cancel-ended")
def test_ended_task_cannot_be_cancelled(mcp_context: CheckContext, mcp: ClientSession) -> None:
    task_id = ended_task(mcp_context, mcp)
    reply = cancel(mcp, task_id)
    assert reply.error_code == INVALID_PARAMS, f"tasks/cancel of an ended task got {reply.summary}."
    assert status_of(get(mcp, task_id)) != "cancelled", "A refused tasks/cancel still cancelled the task."


@requirement("tasks.cancel-ended")
def test_task_cannot_be_cancelled_twice(mcp_context: CheckContext, mcp: ClientSession) -> None:
    run, _ = _cancelled(mcp_context, mcp)
    cancel(mcp, task_id := start(mcp, run.tool, run.arguments))
    if status_of(poll(mcp, task_id, during=("working", "cancelling"))[-1]) not in ("cancelled", None):
        raise SkipCheck(TOO_QUICK)
    reply = cancel(mcp, task_id)
    assert reply.error_code == INVALID_PARAMS, f"tasks/cancel of a cancelled task got {reply.summary}."


def _cancelled(context: CheckContext, mcp: ClientSession) -> tuple[Run, Reply]:
    run = survey(context).cancelled
    if run is None or run.cancellation is None:
        raise SkipCheck("no allowed task takes a moment: allow one, or give it arguments in a profile")
    if run.cancellation.error_code == INVALID_PARAMS and run.status in ("completed", "failed"):
        raise SkipCheck(TOO_QUICK)
    return run, run.cancellation

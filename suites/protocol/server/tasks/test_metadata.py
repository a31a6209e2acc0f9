"""The metadata that ties a message to its task."""

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import dig
from suites.protocol.server.support.arrivals import PROGRESS
from suites.protocol.server.tasks.support.calls import RELATED_TASK, STATUS, TOOL_TASKS, related_task
from suites.protocol.server.tasks.support.survey import ended_task, survey
from suites.support.checks import expect_none, requires

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]


@requirement("tasks.result-related")
def test_result_names_its_task(mcp_context: CheckContext) -> None:
    results = [
        (run, run.result) for run in survey(mcp_context).ended if run.result and not run.result.is_error
    ]
    if not results:
        raise SkipCheck("no allowed task gave a result: allow one that does")
    expect_none(
        Finding(
            f"tasks/result gave {reply.summary} whose _meta does not name the task.",
            reply,
        )
        for run, reply in results
        if dig(related_task(reply.result), "taskId") != run.id
    )


@requirement("tasks.related-metadata")
def test_messages_of_a_task_name_it(mcp_context: CheckContext) -> None:
    seen = survey(mcp_context)
    sent = [(run, request) for run in seen.tasks for request in run.asked]
    sent += [
        (run, each.message)
        for run in seen.tasks
        for each in seen.arrivals.of(PROGRESS)
        if each.param("progressToken") == run.token
    ]
    if not sent:
        raise SkipCheck("no allowed task sends requests or progress: allow one that does")
    expect_none(
        Finding(f"{message['method']} from a task does not name it in _meta.", message)
        for run, message in sent
        if dig(related_task(message.get("params")), "taskId") != run.id
    )


@requirement("tasks.related-ignored")
def test_task_id_outranks_the_metadata(mcp_context: CheckContext, mcp: ClientSession) -> None:
    wanted, other = ended_task(mcp_context, mcp), ended_task(mcp_context, mcp)
    findings = []
    for method in ("tasks/get", "tasks/result"):
        for decoy in (other, "mcp-hil-no-such-task"):
            reply = mcp.request(method, {"taskId": wanted, "_meta": {RELATED_TASK: {"taskId": decoy}}})
            if not (reply.is_error or _named(reply) == decoy != wanted):
                continue
            plain = mcp.request(method, {"taskId": wanted})
            if not plain.is_error and (reply.is_error or _named(plain) != decoy):
                text = f"{method} heeds the related-task metadata, though taskId names another task."
                findings.append(Finding(text, reply))
    expect_none(findings)


@requirement("tasks.related-omitted")
def test_task_states_have_no_metadata(mcp_context: CheckContext, mcp: ClientSession) -> None:
    replies = [
        reply for run in survey(mcp_context).tasks for reply in (*run.states, run.cancellation) if reply
    ]
    if mcp.declares("tasks", "list"):
        replies.append(mcp.request("tasks/list"))
    expect_none(
        Finding(f"The result of {reply.method} has related-task metadata.", reply)
        for reply in replies
        if related_task(reply.message.get("result")) is not None
    )


@requirement("tasks.notification-unrelated")
def test_status_notifications_have_no_metadata(mcp_context: CheckContext) -> None:
    if not (announced := survey(mcp_context).arrivals.of(STATUS)):
        raise SkipCheck("the device sends no status notifications, which are optional")
    expect_none(
        Finding(f"{STATUS} has related-task metadata.", each.message)
        for each in announced
        if related_task(each.param()) is not None
    )


def _named(reply: Reply) -> object:
    """The task that a reply says it is about."""
    result = reply.message.get("result")
    return dig(result if reply.method == "tasks/get" else related_task(result), "taskId")

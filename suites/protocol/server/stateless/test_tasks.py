"""The tasks extension: creating a task, and what becomes of it."""

from datetime import datetime

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Json, dig
from hil.wire.stateless import MISSING_CAPABILITY, TASKS
from suites.protocol.server.stateless.support.basics import codes, stateless
from suites.protocol.server.stateless.support.task_runs import (
    UNKNOWN_TASK,
    Run,
    again,
    follow,
    runs,
    task_client,
    update,
)
from suites.protocol.server.support.offerings import require_declarations
from suites.protocol.server.tasks.support.calls import ENDED, cancel, get, status_of
from suites.protocol.server.tasks.support.ids import SAMPLED_IDS, can_be_guessed
from suites.support.checks import expect, expect_none, requires, some

pytestmark = pytest.mark.conformance


@requirement("async.declared")
def test_extension_is_declared(mcp: ClientSession, mcp_context: CheckContext) -> None:
    require_declarations(mcp_context)
    name = runs(mcp_context)[0].plain.name
    assert mcp.declares("extensions", TASKS), f"{name} runs as a task, but {TASKS} is not declared."


@requirement("async.required-error")
def test_call_that_needs_a_task_says_so(mcp_context: CheckContext) -> None:
    refused = [
        (run.plain.name, reply)
        for run in runs(mcp_context)
        if (reply := run.plain.reply) and reply.is_error and run.last.get("status") == "completed"
    ]
    findings = []
    for name, reply in some(refused, "no allowed tool works only as a task"):
        named = dig(reply.message, "error", "data", "requiredCapabilities")
        if reply.error_code != MISSING_CAPABILITY:
            text = f"Without the extension, {name} got {reply.summary}, not {MISSING_CAPABILITY}."
            findings.append(Finding(text, reply))
        elif isinstance(named, dict) and dig(named, "extensions", TASKS) is None:
            findings.append(Finding(f"The requiredCapabilities for {name} lack the extension.", reply))
    expect_none(findings)


@requirement("async.durable")
def test_new_task_is_found_at_once(mcp_context: CheckContext) -> None:
    found, mcp, other = runs(mcp_context), task_client(mcp_context), task_client(mcp_context)
    expect_none(
        Finding(f"tasks/get for a new task got {run.states[0].summary}.", run.states[0])
        for run in found
        if run.states[0].is_error
    )
    run = again(mcp, found[0])
    elsewhere = get(other, run.id)
    follow(mcp, run)
    expect(not elsewhere.is_error, f"On another connection, tasks/get got {elsewhere.summary}.", elsewhere)
    same = elsewhere.result.get("taskId", run.id) == run.id
    expect(same, "tasks/get gives another task than it was asked for.", elsewhere)


@requirement("async.timestamps")
def test_timestamps_are_iso_8601(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"{key} is not an ISO 8601 date and time.", task)
        for run in runs(mcp_context)
        for task in (run.created, run.last)
        for key in ("createdAt", "lastUpdatedAt")
        if isinstance(task.get(key), str) and not _is_timestamp(task[key])
    )


@requirement("async.unguessable-ids")
def test_ids_cannot_be_guessed(mcp_context: CheckContext) -> None:
    found, mcp = runs(mcp_context), task_client(mcp_context)
    if mcp.transport.endpoint.headers:
        raise SkipCheck("with credentials, tasks can be bound to their owner instead")
    ids = [run.id for run in found] + [
        follow(mcp, again(mcp, found[0])).id for _ in range(SAMPLED_IDS - len(found))
    ]
    assert not can_be_guessed(ids), "Task ids are short or differ little, like a counter or a clock."


@requirement("async.result")
def test_result_of_the_call_is_the_result_of_the_task(mcp_context: CheckContext) -> None:
    ended = [run for run in runs(mcp_context) if run.plain.reply and run.last.get("status") in ENDED]
    expect_none(
        Finding(f"The task for {run.plain.name} is failed, though the call gives a result.", run.states[-1])
        for run in some(ended, "no task ends in time: raise --mcp-timeout")
        if run.last["status"] == "failed"
        # With other arguments, or input, the call may really have gone wrong.
        if "result" in run.last or (_same_call(run) and run.plain.reply and not run.plain.reply.is_error)
    )


@requirement("async.failed-message")
def test_failed_task_says_why(mcp_context: CheckContext) -> None:
    failed = [run for run in runs(mcp_context) if run.last.get("status") == "failed"]
    expect_none(
        Finding(f"The failed task for {run.plain.name} has no statusMessage.", run.states[-1])
        for run in some(failed, "no task of an allowed tool fails")
        if not run.last.get("statusMessage")
    )


@requirement("async.stays-ended")
def test_ended_task_keeps_its_status(mcp_context: CheckContext) -> None:
    mcp = task_client(mcp_context)
    ended = [run for run in runs(mcp_context) if run.last.get("status") in ENDED]
    run = follow(mcp, again(mcp, some(ended, "no task ends in time: raise --mcp-timeout")[0]))
    cancel(mcp, run.id)
    before, after = run.last.get("status"), status_of(get(mcp, run.id))
    assert before not in ENDED or after in (before, None), f"After tasks/cancel, a {before} task is {after}."


@requirement("async.acknowledged")
def test_cancel_and_update_are_acknowledged(mcp_context: CheckContext) -> None:
    found, mcp = runs(mcp_context), task_client(mcp_context)
    run = again(mcp, max(found, key=lambda run: len(run.states)))
    replies = [cancel(mcp, run.id), *(reply for each in found for reply in each.updates)]
    if replies[0].is_error and status_of(get(mcp, run.id)) in (*ENDED, None):
        del replies[0]  # it was over by then
    expect_none(
        Finding(
            f"{reply.method} got {reply.summary if reply.is_error else 'a result that is not empty'}.", reply
        )
        for reply in replies
        if reply.is_error or reply.result.keys() - {"resultType", "_meta"}
    )


@requirement("async.notifications")
def test_notification_holds_the_task_as_it_is(mcp_context: CheckContext) -> None:
    found, mcp = runs(mcp_context), task_client(mcp_context)
    if not mcp.transport.listen():
        raise SkipCheck(f"{mcp.transport.name} carries no notifications")
    mcp.set_log_level("debug")  # a rule reports a log message that comes on the subscription
    run = again(mcp, max(found, key=lambda run: (bool(run.answered), len(run.states))))
    sent = mcp.open_subscription({"taskIds": [run.id]})
    follow(mcp, run)

    def endings() -> list[Json]:
        return [each["params"] for each in sent.notices if dig(each, "params", "status") in ENDED]

    if not (mcp.wait(endings, mcp.quiet_period) and run.last.get("status") in ENDED):
        raise SkipCheck("the device does not announce the end of a task")
    expect_none(
        Finding(f"The notification of a task's end has another {key} than tasks/get gives.", endings()[-1])
        for key in ("taskId", "status", "result", "error")
        if endings()[-1].get(key) != run.last.get(key)
    )


@requirement("async.unknown-task")
@requires("extensions", TASKS)
def test_unknown_task_is_not_found(mcp: ClientSession, mcp_context: CheckContext) -> None:
    reply = get(task_client(mcp_context), UNKNOWN_TASK)
    assert reply.error_code == INVALID_PARAMS, f"tasks/get for an unknown id got {reply.summary}."


@requirement("async.unknown-task-changes")
@requires("extensions", TASKS)
def test_unknown_task_cannot_be_changed(mcp: ClientSession, mcp_context: CheckContext) -> None:
    client = task_client(mcp_context)
    expect_none(
        Finding(f"{reply.method} for an unknown id got {reply.summary}.", reply)
        for reply in (update(client, UNKNOWN_TASK, {}), cancel(client, UNKNOWN_TASK))
        if reply.error_code != INVALID_PARAMS
    )


@requirement("async.needs-extension")
@requires("extensions", TASKS)
def test_task_requests_need_the_extension(mcp: ClientSession, mcp_context: CheckContext) -> None:
    client = task_client(mcp_context)
    task_id = follow(client, again(client, runs(mcp_context)[0])).id  # an unknown one would be a second flaw
    replies = (get(mcp, task_id), update(mcp, task_id, {}), cancel(mcp, task_id))
    findings = [
        Finding(f"Without the extension, {reply.method} got {reply.summary}.", reply)
        for reply in replies
        if reply.error_code != MISSING_CAPABILITY
    ]
    if mcp.transport.listen():
        sent = stateless(mcp).open_subscription({"taskIds": [task_id]})
        no_room = sent.refused and client.open_subscription({"taskIds": [task_id]}).refused
        if not (no_room or codes(sent) & {MISSING_CAPABILITY, METHOD_NOT_FOUND}):
            text = f"Without the extension, a subscription to a task gets no {MISSING_CAPABILITY}."
            findings.append(Finding(text, sent))
    expect_none(findings)


def _same_call(run: Run) -> bool:
    return run.arguments == run.plain.arguments and not run.answered


def _is_timestamp(text: str) -> bool:
    try:
        return bool(datetime.fromisoformat(text))
    except ValueError:
        return False

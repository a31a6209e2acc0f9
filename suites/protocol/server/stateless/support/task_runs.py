"""Calls that the device turns into tasks of the extension, each followed to its end."""

import time
from dataclasses import dataclass, field

from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.client.stateless import StatelessSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import TASKS
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.tasks.support.calls import (
    LONGEST_PAUSE_S,
    RUNNING,
    SHORTEST_PAUSE_S,
    get,
    status_of,
)
from suites.support.checks import some
from suites.support.durations import lasting, moment, takes_a_duration
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.tool_survey import SLOW_S, effects, untried

UNKNOWN_TASK = "mcp-hil-no-such-task"
UNASKED = {"mcp-hil-unasked": {"action": "decline"}}


@dataclass
class Run:
    """A call that became a task."""

    plain: Effect  # the same tool, called without the extension
    arguments: Json
    created: Json
    states: list[Reply] = field(default_factory=list)  # each answer to tasks/get
    updates: list[Reply] = field(default_factory=list)
    answered: list[tuple[str, object]] = field(default_factory=list)  # each key, and what it asked

    @property
    def id(self) -> str:
        return str(self.created["taskId"])

    @property
    def last(self) -> Json:
        return {} if self.states[-1].is_error else self.states[-1].result


def task_client(context: CheckContext) -> StatelessSession:
    return stateless(full_client(context, extensions={TASKS: {}}))


def runs(context: CheckContext) -> list[Run]:
    return some(context.once(_run_each_tool), "no allowed tool runs as a task: allow one that does")


def create(mcp: ClientSession, plain: Effect, arguments: Json) -> Run | None:
    result = mcp.call_tool(plain.name, arguments).message.get("result")
    is_task = dig(result, "resultType") == "task" and isinstance(dig(result, "taskId"), str)
    return Run(plain, arguments, result) if is_task and isinstance(result, dict) else None


def any_task(context: CheckContext, mcp: StatelessSession) -> Run:
    """One that has been followed to its end, found without trying every tool."""
    mcp.require("extensions", TASKS)
    for call in untried(context, mcp):
        if run := create(mcp, call, call.arguments):
            return follow(mcp, run)
    return follow(mcp, again(mcp, runs(context)[0]))


def again(mcp: ClientSession, run: Run) -> Run:
    if (new := create(mcp, run.plain, run.arguments)) is None:
        raise SkipCheck(f"{run.plain.name} does not run as a task each time")
    return new


def update(mcp: ClientSession, task_id: str, responses: Json) -> Reply:
    return mcp.request("tasks/update", {"taskId": task_id, "inputResponses": responses})


def follow(mcp: StatelessSession, run: Run, *, until: str | None = None) -> Run:
    """Polls, and gives the input that is asked for, until the task ends, has this status or time is up."""
    deadline = time.monotonic() + mcp.transport.endpoint.timeout
    while True:
        run.states.append(state := get(mcp, run.id))
        if status_of(state) not in RUNNING or status_of(state) == until or time.monotonic() > deadline:
            return run
        if status_of(state) == "input_required" and not _answer(mcp, run, state.result):
            return run
        interval = state.result.get("pollIntervalMs")
        longest = min(interval / 1000, LONGEST_PAUSE_S) if isinstance(interval, int) else LONGEST_PAUSE_S
        pause(mcp, max(min(SHORTEST_PAUSE_S * 2 ** min(len(run.states), 7), longest), SHORTEST_PAUSE_S))


def _answer(mcp: StatelessSession, run: Run, task: Json) -> bool:
    """False if we have no answer. A task may show a request for a while after it was answered."""
    asked = task.get("inputRequests")
    new = {k: v for k, v in asked.items() if (k, v) not in run.answered} if isinstance(asked, dict) else {}
    if (responses := mcp.responses_for({"inputRequests": new})) is None:
        return False
    if responses:
        run.answered += new.items()
        run.updates.append(update(mcp, run.id, responses))
    return True


def _run_each_tool(context: CheckContext) -> list[Run]:
    calls, seconds = [effect for effect in effects(context) if effect.reply], moment(context)
    mcp, found = task_client(context), []
    for effect in calls:
        if effect.seconds < SLOW_S or mcp.declares("extensions", TASKS):
            # A device may make a task only of what takes a while.
            longer = (
                lasting(context, effect.tool, seconds) if takes_a_duration(context, effect.tool) else None
            )
            if run := create(mcp, effect, longer or effect.arguments):
                found.append(follow(mcp, run))
                if status_of(run.states[-1]) in RUNNING:
                    mcp.request("tasks/cancel", {"taskId": run.id})
    context.release(mcp)
    return found

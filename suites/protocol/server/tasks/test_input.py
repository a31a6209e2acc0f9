"""Tasks that need an answer from the client."""

from dataclasses import dataclass

import pytest

from hil.client.reply import Reply
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.protocol.server.support.slow_calls import HeldQuestions
from suites.protocol.server.tasks.support.calls import ENDED, TOOL_TASKS, poll, status_of, wind_up
from suites.protocol.server.tasks.support.survey import start, survey
from suites.support.checks import expect, requires
from suites.support.full_client import full_client

pytestmark = [pytest.mark.conformance, requires(*TOOL_TASKS)]


@dataclass
class InputStates:
    """A task before and after the client answers it."""

    unanswered: Reply  # the task's state while its request is open
    answered: Reply


@requirement("tasks.input-required")
def test_task_that_waits_for_an_answer_says_so(mcp_context: CheckContext) -> None:
    state = _input_states(mcp_context).unanswered
    finding = "A task that waits for the client's answer is still working."
    expect(status_of(state) != "working", finding, state)


@requirement("tasks.input-received")
def test_answered_task_moves_on(mcp_context: CheckContext) -> None:
    state = _input_states(mcp_context).answered
    finding = "A task that has its answer is still input_required."
    expect(status_of(state) != "input_required", finding, state)


def _input_states(context: CheckContext) -> InputStates:
    if (found := context.once(_withhold_an_answer)) is None:
        raise SkipCheck("no allowed task waits for the client: allow one that does")
    return found


def _withhold_an_answer(context: CheckContext) -> InputStates | None:
    asking = [run for run in survey(context).runs if run.asked]
    if not asking:
        return None
    run = min(asking, key=lambda run: run.seconds)
    mcp = full_client(context)
    mcp.listen()
    held = HeldQuestions(mcp)
    task_id = start(mcp, run.tool, run.arguments)
    waiting = mcp.start("tasks/result", {"taskId": task_id})
    mcp.wait(lambda: held or waiting.replies)
    asked = bool(held or mcp.wait(lambda: held, mcp.quiet_period))
    unanswered = poll(mcp, task_id, during=("working",), seconds=mcp.quiet_period)[-1]
    held.answer()
    answered = poll(mcp, task_id, during=("input_required",))[-1]
    wind_up(mcp, task_id)
    context.release(mcp)
    return InputStates(unanswered, answered) if asked and status_of(unanswered) not in ENDED else None

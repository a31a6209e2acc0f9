"""Tasks that need an answer from the client."""

from dataclasses import dataclass

import pytest

from hil.client.reply import Reply
from hil.device.context import Trial
from hil.errors import Unavailable
from hil.plugin import requirement
from suites.protocol.server.support.arrivals import exhibit
from suites.protocol.server.support.slow_calls import HeldQuestions
from suites.protocol.server.tasks.support.calls import ENDED, poll, status_of, wind_up
from suites.protocol.server.tasks.support.survey import start, survey
from suites.support.tool_survey import full_client

pytestmark = pytest.mark.conformance


@dataclass
class Dialogue:
    unanswered: Reply  # the task's state while its request is open
    answered: Reply


@requirement("tasks.input-required")
def test_task_that_waits_for_an_answer_says_so(mcp_trial: Trial) -> None:
    state = _dialogue(mcp_trial).unanswered
    finding = "A task that waits for the client's answer is still working."
    assert status_of(state) != "working", exhibit(mcp_trial, finding, state.message)


@requirement("tasks.input-received")
def test_answered_task_moves_on(mcp_trial: Trial) -> None:
    state = _dialogue(mcp_trial).answered
    finding = "A task that has its answer is still input_required."
    assert status_of(state) != "input_required", exhibit(mcp_trial, finding, state.message)


def _dialogue(trial: Trial) -> Dialogue:
    if (found := trial.once(_withhold_an_answer)) is None:
        raise Unavailable("no allowed task waits for the client: allow one that does")
    return found


def _withhold_an_answer(trial: Trial) -> Dialogue | None:
    asking = [run for run in survey(trial).runs if run.asked]
    if not asking:
        return None
    run = min(asking, key=lambda run: run.seconds)
    mcp = full_client(trial)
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
    trial.release(mcp)
    return Dialogue(unanswered, answered) if asked and status_of(unanswered) not in ENDED else None

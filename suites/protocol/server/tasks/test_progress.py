"""Progress of tasks."""

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.protocol.server.support.arrivals import PROGRESS, Arrival, setbacks
from suites.protocol.server.tasks.support.calls import ENDED, RELATED_TASK, STATUS, status_of
from suites.protocol.server.tasks.support.survey import survey
from suites.support.checks import expect, expect_none

pytestmark = pytest.mark.conformance


@pytest.fixture
def progress(mcp_context: CheckContext) -> list[Arrival]:
    mcp_context.require_handshake()
    if not (reported := survey(mcp_context).arrivals.of(PROGRESS)):
        raise SkipCheck("no allowed task reports progress: allow one that does")
    return reported


@requirement("progress.task-token")
def test_task_keeps_the_token_of_its_request(mcp_context: CheckContext, progress: list[Arrival]) -> None:
    attempts = survey(mcp_context).attempts
    for each in progress:
        named = [run for run in attempts if run.id == each.param("_meta", RELATED_TASK, "taskId")]
        tokens = [run.token for run in named or attempts]
        finding = "The progress of a task has another token than the request that created it."
        expect(each.param("progressToken") in tokens, finding, each.message)


@requirement("progress.increases")
def test_progress_of_a_task_increases(mcp_context: CheckContext, progress: list[Arrival]) -> None:
    expect_none(
        Finding(f"The progress of {run.name} as a task stood still or went back.", *pair)
        for run in survey(mcp_context).tasks
        for pair in setbacks([each for each in progress if each.param("progressToken") == run.token])[:1]
    )


@requirement("progress.task-stops")
def test_ended_task_reports_no_progress(mcp_context: CheckContext, progress: list[Arrival]) -> None:
    seen = survey(mcp_context)
    findings = []
    for run in seen.tasks:
        status = status_of(run.cancellation) if run.cancellation else run.status
        ends = [
            e for e in seen.arrivals.of(STATUS) if e.param("taskId") == run.id and e.param("status") in ENDED
        ]
        findings += [
            Finding(f"A {status} task still reported progress.", each.message)
            for each in progress
            if status in ENDED
            and each.param("progressToken") == run.token
            and (each.position >= seen.drained or any(map(each.follows, ends)))
        ]
    expect_none(findings)

"""Each test takes one kind of measurement. The figures go into results.json."""

import contextlib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

import pytest

from hil.config.files import suggest
from hil.config.perf_profile import Budget
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.report.metrics import Measurements
from suites.perf.support import events, latency, leaks, throughput, workload
from suites.protocol.server.support.offerings import require_a_working_tool
from suites.support.checks import expect_none
from suites.support.read_only import distrust_writing_tools

pytestmark = [pytest.mark.perf, pytest.mark.mcp_firmware("mcp_server:perf")]

# The boot comes last, so that the heap figures after it do not depend on what ran before.
TIMINGS: dict[str, Callable[[CheckContext], Measurements]] = {
    "methods": latency.by_method,
    "payloads": latency.by_size,
    "concurrency": throughput.by_concurrency,
    "fixed-rate": throughput.at_a_fixed_rate,
    "notifications": events.notification_delay,
    "tasks": events.task_overhead,
    "boot": events.boot,
}


@pytest.fixture(autouse=True)
def _only_harmless_tools(mcp_context: CheckContext) -> None:
    distrust_writing_tools(mcp_context)


@requirement("perf.served-under-load")
@pytest.mark.parametrize("measure", TIMINGS.values(), ids=TIMINGS)
def test_timing(mcp_context: CheckContext, measure: Callable[[CheckContext], Measurements]) -> None:
    measured = mcp_context.data["perf"] = mcp_context.once(measure)
    expect_none(
        f"{metric.name}: some calls {'timed out' if metric.timeouts else 'failed'}."
        for metric in measured.metrics
        if metric.errors or metric.timeouts
    )


@requirement("perf.served-under-load")
def test_a_tool_is_among_the_timed_methods(mcp_context: CheckContext) -> None:
    if any(operation.method == "tools/call" for operation in mcp_context.once(workload.ordinary)):
        return
    if any(name.startswith("latency.tools/call") for name in mcp_context.once(workload.left_out)):
        require_a_working_tool(mcp_context)
    raise SkipCheck("no allowed tool is quick, and can be repeated: allow one that is")


@requirement("perf.no-leak")
def test_heap_comes_back(mcp_context: CheckContext) -> None:
    found = mcp_context.once(leaks.survey)
    mcp_context.data["perf"] = found.measurements
    for note in found.measurements.notes:
        mcp_context.transcript.note("measured", note)
    if found.leaks:
        with contextlib.suppress(SkipCheck):
            mcp_context.reset_board()  # or a later test would be blamed for the lack of memory
    expect_none(f"The heap keeps shrinking with {name}." for name in found.leaks)


@requirement("perf.budget")
def test_figures_are_within_budget(mcp_context: CheckContext) -> None:
    budgets = mcp_context.profile.perf.budgets
    if not budgets:
        raise SkipCheck("the profile sets no budget: add [perf.budgets]")
    figures: dict[str, float] = {}
    for measure in (*TIMINGS.values(), lambda context: context.once(leaks.survey).measurements):
        try:
            metrics = mcp_context.once(measure).metrics
        except CheckPrevented:
            raise
        except (SkipCheck, Violation):
            continue
        for metric in metrics:
            figures |= metric.figures()
    expect_none(text for name, budget in budgets.items() for text in _overruns(name, budget, figures))


def _overruns(pattern: str, budget: Budget, figures: dict[str, float]) -> Iterator[str]:
    matched = {name: value for name, value in figures.items() if fnmatchcase(name, pattern)}
    if not matched:
        yield f"{pattern} has a budget, but was not measured. {suggest(pattern, list(figures))}"
    for name, value in matched.items():
        if budget.max is not None and value > budget.max:
            yield f"{name} is above its budget of {budget.max:g}: {value:g}."
        if budget.min is not None and value < budget.min:
            yield f"{name} is below its budget of {budget.min:g}: {value:g}."

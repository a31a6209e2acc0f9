"""Outcomes as pytest's reports. Whatever the firmware does, it shows in the call phase, never as an error."""

from typing import Any, Literal

import pytest

from hil.errors import BenchError, ConfigError, DeviceError, SkipCheck
from hil.report.failure import explain
from hil.report.results import WORST_IN_A_CASE, Outcome
from hil.text import printable, sanitize
from hil.verdict.judge import Attempt, Verdict

_OURS = (BenchError, ConfigError, DeviceError, SkipCheck)
_MAX_CONSOLE_LINES = 200


def needs_no_traceback(error: BaseException, attempt: Attempt) -> bool:
    if attempt.requirement is None:
        return isinstance(error, BenchError | ConfigError | SkipCheck)
    return isinstance(error, (*_OURS, AssertionError))


def without_traceback(error: BaseException) -> pytest.ExceptionInfo[BaseException]:
    with pytest.raises(pytest.fail.Exception) as raised:
        pytest.fail(str(error), pytrace=False)
    return raised


def restate(
    item: pytest.Item,
    phases: list[pytest.TestReport],
    verdict: Verdict,
    error: BaseException | None,
    console: list[str],
) -> None:
    """Rewrites the reports of a test that has run, so that they say what the verdict says."""
    outcome = verdict.outcome
    for report in phases:
        if report.failed and (safe := sanitize(report.longreprtext)) != report.longreprtext:
            report.longrepr = safe
        report.sections = [(title, sanitize(text)) for title, text in report.sections]
    # A user's own assertion, skip or xfail, and a mistake in any test's code, stay as pytest shows them.
    if outcome.broke is not None or outcome.stale or isinstance(error, _OURS) or outcome.status == "skipped":
        marked_xfail = outcome.status == "skipped" and any(hasattr(report, "wasxfail") for report in phases)
        if not marked_xfail:
            _replace(item, phases, outcome)
    elif outcome.status == "not-run":
        _replace(item, phases, outcome)
    elif outcome.status == "failed" and outcome.traffic:
        traffic = "\n".join(f"{label:<9} {text}" for label, text in outcome.traffic)
        _deciding(phases).sections.append(("MCP traffic", traffic))
    if console and not outcome.console:
        shown = "\n".join(printable(line) for line in console[-_MAX_CONSOLE_LINES:])
        _deciding(phases).sections.append(("Device console", shown))
    elif outcome.console and outcome.broke is None:
        _deciding(phases).sections.append(("Device console", "\n".join(outcome.console)))


def without_running(item: pytest.Item, outcomes: list[Outcome]) -> list[pytest.TestReport]:
    phases = [_blank(item, "setup"), _blank(item, "call"), _blank(item, "teardown")]
    _express(item, phases[1], outcomes)
    return phases


def log(item: pytest.Item, phases: list[pytest.TestReport], verdict: Verdict | None = None) -> None:
    if verdict is not None:
        vars(_deciding(phases))["mcp_verdict"] = verdict.model_dump(mode="json")
    for report in phases:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _deciding(phases: list[pytest.TestReport]) -> pytest.TestReport:
    return next((report for report in phases if report.when == "call"), phases[0])


def _replace(item: pytest.Item, phases: list[pytest.TestReport], outcome: Outcome) -> None:
    raised = next((report.longrepr for report in phases if report.failed), None)
    if not any(report.when == "call" for report in phases):
        phases.insert(1, _blank(item, "call"))
        phases[1].sections = list(phases[0].sections)
    for report in phases:
        report.outcome, report.longrepr = "passed", None
        vars(report).pop("wasxfail", None)
    _express(item, phases[1], [outcome])
    if outcome.requirement is None and outcome.status == "failed" and raised is not None:
        if outcome.broke is None:
            phases[1].longrepr = raised
        else:  # in their own tests, users also want to see which line it was
            phases[1].sections.append(("Traceback", str(raised)))


def _express(item: pytest.Item, report: pytest.TestReport, outcomes: list[Outcome]) -> None:
    worst = min(outcomes, key=lambda outcome: WORST_IN_A_CASE.index(outcome.status))
    alike = _collapse([outcome for outcome in outcomes if outcome.status == worst.status])
    if worst.status == "failed":
        report.outcome, report.longrepr = "failed", "\n\n".join(map(explain, alike))
    elif worst.status == "warning":
        report.sections.append(("MCP warning", "\n\n".join(map(explain, alike))))
    elif worst.status == "known":
        report.outcome, report.longrepr = "skipped", "\n\n".join(map(explain, alike))
        report.wasxfail = printable(worst.reason)
    elif worst.status != "passed":
        reason = f"not run, as {worst.reason}" if worst.status == "not-run" else worst.reason
        report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)
        vars(report)["mcp_not_run"] = worst.status == "not-run"


def _collapse(outcomes: list[Outcome]) -> list[Outcome]:
    """One for each case, whichever transports and revisions showed it."""
    by_case: dict[str, Outcome] = {}
    for outcome in outcomes:
        if outcome.case in by_case:
            by_case[outcome.case].count += outcome.count
        else:
            by_case[outcome.case] = outcome.model_copy()
    return list(by_case.values())


def _blank(item: pytest.Item, when: Literal["setup", "call", "teardown"]) -> pytest.TestReport:
    keywords: dict[str, Any] = dict.fromkeys(item.keywords, 1)
    return pytest.TestReport(item.nodeid, item.location, keywords, "passed", None, when)

"""--mcp-baseline: a regression is one failure, at the end of the run."""

from pathlib import Path

from hil.errors import ConfigError
from hil.report.compare import compare
from hil.report.metrics import Change, amount
from hil.report.results import Outcome, Results
from hil.report.series import load_measured, measured
from hil.report.tables import interval
from hil.verdict.marks import cite

REGRESSION = "perf.no-regression"


def read_baseline(path: str | None) -> Results | None:
    """Read before the run, which may overwrite the file."""
    try:
        return None if path is None else load_measured(Path(path).expanduser())
    except ConfigError as error:
        raise ConfigError(f"--mcp-baseline: {error}") from None


def hold_against(baseline: Results, results: Results) -> Outcome:
    """Adds the comparison and its outcome to `results`."""
    comparison = results.comparison = compare(baseline, results)
    outcome = Outcome(requirement=REGRESSION, case="every figure", status="passed", rule=True)
    cite(outcome, REGRESSION)
    if regressed := comparison.having("regressed"):
        outcome.status, outcome.broke, outcome.rerun = "failed", REGRESSION, f"{results.command} -m perf"
        outcome.findings = [_finding(change) for change in regressed]
    elif len(comparison.having("inconclusive")) == len(comparison.changes):
        outcome.status, outcome.reason = "skipped", "no figure could be compared with the baseline"
    if not measured(results):
        comparison.notes.append("This run measured nothing, so nothing was compared: add -m perf.")
    results.outcomes.append(outcome)
    return outcome


def _finding(change: Change) -> str:
    figure = f"{change.figure} over {change.transport}"
    if change.new is None:
        return f"{figure} was {amount(change.old, change.unit)}, and now its calls fail."
    noise = "" if change.low is None else f" ({interval(change)})"
    values = f"{amount(change.old)} to {amount(change.new, change.unit)}"
    return f"{figure} went from {values}: {change.change:+.1%}{noise}."

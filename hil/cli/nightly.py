"""`mcp-hil nightly`: the folder that carries a corpus, a baseline and past results from night to night."""

import shutil
from pathlib import Path

from hil.errors import ConfigError
from hil.report.results import Results, load_results, save_results
from hil.report.series import measured
from hil.report.trends import load_runs, write_trends

_RUNS_IN_TRENDS = 60


class History:
    """The folder that nightly runs keep their corpus, baseline and results in."""

    def __init__(self, folder: Path) -> None:
        self._corpus, self._runs, self._baseline = (
            folder / "corpus",
            folder / "runs",
            folder / "baseline.json",
        )
        try:
            self._runs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"{folder}: cannot write there ({error.strerror}). Name another.") from None

    def options(self) -> list[str]:
        baseline = [f"--mcp-baseline={self._baseline}"] * self._baseline.exists()
        return ["--mcp-effort=nightly", f"--mcp-fuzz-corpus={self._corpus}", *baseline]

    def add(self, report: Path) -> None:
        """Keeps the run, and gives its report folder the trends and a copy of the corpus."""
        results = load_results(report)
        try:
            save_results(results, self._runs / f"{results.started[:19].replace(':', '')}.json")
            if _is_good(results) and self._covers_baseline(results):
                save_results(results, self._baseline)
            write_trends(
                load_runs(sorted(self._runs.glob("*.json"))[-_RUNS_IN_TRENDS:]), report / "trends.html"
            )
            if self._corpus.is_dir() and self._corpus.resolve() != (report / "corpus").resolve():
                shutil.copytree(self._corpus, report / "corpus", dirs_exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"The run could not be kept: {error}. Check the space and permissions."
            ) from None

    def _covers_baseline(self, results: Results) -> bool:
        """After a run of a few tests or of one chip, the other figures must still have a baseline."""
        return not self._baseline.exists() or _kinds(load_results(self._baseline)) <= _kinds(results)


def _kinds(results: Results) -> set[tuple[str, str]]:
    """Not single figures, of which some come and go with the time that a run has."""
    return {(each.title, metric.family) for each in measured(results) for metric in each.metrics.values()}


def _is_good(results: Results) -> bool:
    """A failure that has nothing to do with speed must not keep a rack from ever having a baseline."""
    failed = [outcome.requirement or "" for outcome in results.outcomes if outcome.status == "failed"]
    whole = results.exit_code in (0, 1) and not any(o.status == "not-run" for o in results.outcomes)
    return whole and bool(measured(results)) and not any(name.startswith("perf.") for name in failed)

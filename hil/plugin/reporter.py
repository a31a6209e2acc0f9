"""The end of a run: the tests of the rules, the exit code, the files and the summary."""

import os
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from hil.plugin import naming, options, reports
from hil.plugin.time_left import TimeLeft
from hil.report.page import write_reports
from hil.report.results import Results, save_results
from hil.report.terminal import summary
from hil.text import printable
from hil.verdict.baseline import REGRESSION, hold_against
from hil.verdict.collector import ResultCollector
from hil.verdict.judge import Verdict


class RuleItem(pytest.Item):
    """Stands for one rule. It is made after the last test, so no selection leaves it out."""

    def runtest(self) -> None:
        raise NotImplementedError("a rule is reported, not run")

    def reportinfo(self) -> tuple[str, int, str]:
        return str(self.config.rootpath / "rules"), 0, self.name


class _Brevity:
    """Leaves out what pytest would say of each check, since the summary says it once for each cause."""

    def __init__(self, config: pytest.Config) -> None:
        self._terminal = config.pluginmanager.get_plugin("terminalreporter")
        self._config = config
        asked = config.getoption("tbstyle", "auto") != "auto" or config.getoption("reportchars", "fE") != "fE"
        self._wants_every_failure = asked or config.get_verbosity() > 0

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._terminal and any(map(naming.requirement_of, session.items)):
            self._terminal.showfspath = False
            self._config.pluginmanager.register(TimeLeft(self._terminal, session.items))

    def pytest_runtest_logstart(self) -> None:
        """Without a file's name on it, pytest does not know that a message has to end the line of dots."""
        if self._terminal and not self._terminal.showfspath and not self._terminal.showlongtestinfo:
            self._terminal.currentfspath = (
                -2 if self._config.get_terminal_writer().width_of_current_line else None
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        terminalreporter.currentfspath = None
        failed = terminalreporter.stats.get("failed", [])
        if failed and not self._wants_every_failure:
            terminalreporter.stats["failed"] = [report for report in failed if not _is_in_summary(report)]
        try:
            return (yield)
        finally:
            if failed:
                terminalreporter.stats["failed"] = failed


def _is_in_summary(report: pytest.TestReport) -> bool:
    """A user's own test, and a mistake in a check's code, keep their tracebacks."""
    outcome = getattr(report, "mcp_verdict", {}).get("outcome", {})
    return report.nodeid.startswith("rules::") or bool(outcome.get("requirement") and outcome.get("broke"))


class Reporter:
    """Gathers the verdicts of all tests, in the process that has the terminal."""

    def __init__(self, config: pytest.Config, folder: Path, baseline: Results | None) -> None:
        self._config = config
        self._baseline = baseline
        self._folder = folder
        self._collector = ResultCollector(naming.whole_command(config))
        self._collector.results.profile = options.all_values(config).get("--mcp-profile")
        self._write_error: OSError | None = None
        self._loop_interrupted = False
        config.pluginmanager.register(_Brevity(config))

    @property
    def _has_news(self) -> bool:
        """If it was stopped during a build, the last run's report must not pass for this one's."""
        return bool(
            self._collector.results.outcomes or self._collector.results.bench_errors or self._loop_interrupted
        )

    def add(self, report: pytest.TestReport) -> None:
        self._collector.add(Verdict.model_validate(vars(report)["mcp_verdict"]))

    def add_bench_error(self, message: str, board: str) -> None:
        self._collector.add_bench_error(
            "\n".join(printable(line, 2000) for line in message.splitlines()), board
        )

    def report_rules(self, session: pytest.Session) -> None:
        self._loop_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        by_rule = self._collector.close_rules()
        if self._baseline is not None and self._collector.results.devices:
            by_rule[REGRESSION] = [hold_against(self._baseline, self._collector.results)]
        session.testscollected += len(by_rule)
        for rule, outcomes in by_rule.items():
            item = RuleItem.from_parent(session, name=rule, nodeid=f"rules::{rule}")
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            reports.log(item, reports.without_running(item, outcomes))

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("not run", "", "") if getattr(report, "mcp_not_run", False) else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._has_news:
            return
        session.exitstatus = self._collector.finish(int(session.exitstatus))
        if self._collector.config_error:
            return  # an earlier run's results are worth more than these
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            save_results(self._collector.results, self._folder / "results.json")
            write_reports(self._collector.results, self._folder)
        except OSError as error:
            self._write_error = error

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._has_news or terminalreporter.no_summary:
            return
        terminalreporter.section("MCP")
        if self._collector.config_error:
            terminalreporter.write_line(f"ERROR: {self._collector.config_error}", red=True)
            return
        folder = Path(os.path.relpath(self._folder, self._config.invocation_params.dir))
        shown = self._folder if ".." in folder.parts else folder
        for line, colour in summary(self._collector.results, shown, verbose=self._config.get_verbosity() > 0):
            terminalreporter.write_line(line, **({colour: True} if colour else {}))
        if self._write_error:
            terminalreporter.write_line(f"The report could not be written: {self._write_error}", red=True)

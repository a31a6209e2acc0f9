"""Running the survey of `mcp-hil init`. It is imported before pytest starts, hence PYTEST_DONT_REWRITE."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from hil.plugin import options
from hil.plugin.packaged import run_packaged


def run_survey(report: Path, arguments: list[str]) -> tuple[int, Any, list[str]]:
    """The exit code, what was found or else None, and the device options as they may be printed."""
    listener = _Listener()
    unselected = ["-k", "", "-m", ""]  # PYTEST_ADDOPTS may choose among the suites
    code = run_packaged(
        ["suites/init/survey.py", "-qq", *unselected, *arguments, f"--mcp-report={report}"], [listener]
    )
    return code, listener.found, listener.options


class _Listener:
    def __init__(self) -> None:
        self.found: Any = None
        self.options: list[str] = []

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._config = session.config

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, tuple[str, str, str]]:
        """A row of dots and Fs would look like a verdict."""
        category, *_ = yield
        return category, "", ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if found := getattr(report, "mcp_verdict", {}).get("outcome", {}).get("data", {}).get("survey"):
            given = options.command_line_values(self._config)
            self.found = found
            self.options = options.as_words(
                {k: v for k, v in given.items() if k not in ("--mcp-report", "--mcp-profile")}
            )
            self._config.option.no_summary = True  # defects are for the first real run to report

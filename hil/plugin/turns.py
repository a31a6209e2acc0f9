"""Running the turns of `mcp-hil compare`. It is imported before pytest starts, hence PYTEST_DONT_REWRITE."""

from dataclasses import dataclass

import pytest

from hil.plugin.packaged import run_packaged
from hil.report.metrics import Comparison


@dataclass(eq=False)
class Turns:
    """What to compare, and what came of it. As a plugin, it hands itself to the test that measures."""

    flag: str  # the option in which the two sides differ
    sides: list[str]
    comparison: Comparison | None = None
    error: Exception | None = None

    def run(self, arguments: list[str]) -> int:
        unselected = ["-k", "", "-m", ""]  # PYTEST_ADDOPTS may choose among the suites
        test = [
            "suites/compare/turns.py",
            "-qq",
            "--disable-warnings",
            *unselected,
            f"{self.flag}={self.sides[0]}",
        ]
        return run_packaged([*test, *arguments], [self])

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        session.config.stash[TURNS] = self


TURNS = pytest.StashKey[Turns]()

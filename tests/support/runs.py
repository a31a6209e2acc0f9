"""Running the suites the way a user does, and reading what came of it.

Each run is a fork of a process that has done the imports, which take longer than most runs do.
"""

import functools
import importlib
import multiprocessing
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hil.data import ROOT
from hil.report.results import load_results


@dataclass
class Run:
    code: int
    output: str
    folder: Path

    @property
    def results(self):
        return load_results(self.folder)

    def outcomes(self, *statuses):
        return [outcome for outcome in self.results.outcomes if outcome.status in statuses]

    def broken(self):
        """The requirements that were reported as failures or warnings."""
        return {outcome.broke or outcome.requirement for outcome in self.outcomes("failed", "warning")}


def clean_environment(**extra):
    """Without what the outer pytest, or the developer's shell, would leak into an inner run."""
    dropped = ("PYTEST_", "ESP", "IDF_", "MCP_HIL_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return {**kept, "COLUMNS": "200", **extra}


def pytest_command(folder, *arguments):
    return [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--mcp-report={folder}",
        *arguments,
    ]


class Background:
    """A program that runs beside the test. It leads a process group, as in a terminal."""

    def __init__(self, tmp_path, main, arguments, *, cwd=ROOT, env=None):
        """`main` is MODULE:FUNCTION, as in an entry point."""
        tmp_path.mkdir(parents=True, exist_ok=True)
        self._report = tmp_path / "report"
        # Not in tmp_path, which may be the folder that it runs in.
        self._log = tempfile.NamedTemporaryFile(prefix="mcp-hil-test-")  # noqa: SIM115
        given = (main, [*map(str, arguments)], self._log.name, cwd, clean_environment(**(env or {})))
        self.process = _forks().Process(target=_main, args=given)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()

    @property
    def output(self):
        return Path(self._log.name).read_text("utf-8", errors="replace")

    def finish(self, timeout=600):
        with self:
            self.process.join(timeout)
            assert self.process.exitcode is not None, f"It did not end in {timeout} s.\n{self.output}"
        return Run(self.process.exitcode, self.output, self._report)


def start_pytest(tmp_path, *arguments, **where):
    """`where` is `cwd`, and `env` with variables to add."""
    # The plugins were imported before pytest started.
    words = [
        *pytest_command(tmp_path / "report", *arguments)[3:],
        "-Wignore::pytest.PytestAssertRewriteWarning",
    ]
    return Background(tmp_path, "pytest:main", words, **where)


def run_pytest(tmp_path, *arguments, timeout=600, **where):
    return start_pytest(tmp_path, *arguments, **where).finish(timeout)


def run_mcp_hil(tmp_path, *arguments, timeout=600, **where):
    """For `Run.results`, pass --mcp-report with tmp_path / "report"."""
    return Background(tmp_path, "hil.cli.main:main", arguments, **where).finish(timeout)


@functools.cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preload"])
    return context


def _main(main, arguments, log, cwd, environment):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = [os.getcwd(), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    importlib.invalidate_caches()
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    module, _, function = main.partition(":")
    sys.exit(getattr(importlib.import_module(module), function)(arguments))

"""Running the suites the way a user does, and reading what came of it.

Each run is a fork of a process that has done the imports, which take longer than most runs do.
"""

import contextlib
import functools
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from hil.data import ROOT
from hil.report.results import load_results
from tests.support import behind_proxy


@dataclass
class Run:
    code: int
    output: str
    folder: Path

    @property
    def results(self):
        assert self.folder.exists(), self.output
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
    """`pytest ...` or `mcp-hil ...`, running beside the test. It leads a process group, as in a terminal."""

    def __init__(self, command, report, *, cwd=ROOT, env=None):
        self.peak_memory_kb = 0
        self._report = report
        self._log = tempfile.NamedTemporaryFile(prefix="mcp-hil-test-")  # noqa: SIM115
        given = ([*map(str, command)], self._log.name, cwd, clean_environment(**(env or {})))
        self.process = _forks().Process(target=_main, args=given)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text("utf-8", errors="replace")

    def finish(self, timeout=600):
        deadline = time.monotonic() + timeout
        while self.process.is_alive():
            assert time.monotonic() < deadline, f"It did not end in {timeout} s.\n{self.output}"
            with contextlib.suppress(psutil.Error):
                now = psutil.Process(self.process.pid).memory_info().rss // 1024
                self.peak_memory_kb = max(self.peak_memory_kb, now)
            self.process.join(0.1)
        return Run(self.process.exitcode, self.output, self._report)


def start_pytest(tmp_path, *arguments, **where):
    """For a `with` block. `where` is `cwd`, and `env` with variables to add."""
    tmp_path.mkdir(parents=True, exist_ok=True)
    return Background(pytest_command(tmp_path / "report", *arguments)[2:], tmp_path / "report", **where)


def run_pytest(tmp_path, *arguments, timeout=600, **where):
    with start_pytest(tmp_path, *arguments, **where) as background:
        return background.finish(timeout)


def run_command(*command, cwd, env=None, timeout=600):
    """`pytest ...` or `mcp-hil ...` with nothing added, such as a rerun line."""
    with Background(command, cwd / "mcp-report", cwd=cwd, env=env) as background:
        return background.finish(timeout)


@functools.cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preload"])
    return context


def _main(command, log, cwd, environment):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    # The plugins were imported before pytest started.
    quiet = "-Wignore::pytest.PytestAssertRewriteWarning '-Wignore:Slow code in plugin'"
    os.environ["PYTEST_ADDOPTS"] = f"{quiet} {environment.get('PYTEST_ADDOPTS', '')}"
    sys.path[:0] = [os.getcwd(), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    importlib.invalidate_caches()
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if delay_ms := environment.get("MCP_TESTS_DELAY_MS"):
        behind_proxy.install(float(delay_ms) / 1000)
    sys.argv = command
    sys.exit(importlib.import_module({"pytest": "pytest", "mcp-hil": "hil.cli.main"}[command[0]]).main())

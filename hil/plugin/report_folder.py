"""Holds the report folder for the length of a run."""

import contextlib
import itertools
from pathlib import Path

import pytest

from hil.bench import locks
from hil.errors import BenchError, ConfigError
from hil.plugin import naming, options
from hil.report import folder as files
from hil.report.page import write_reports
from hil.report.results import save_results
from hil.verdict.collector import ResultCollector


def reserve_folder(config: pytest.Config) -> None:
    """Call it before the options are read: if another run has the default folder, this one gets the next."""
    if named := options.all_values(config).get("--mcp-report"):
        if not _lock(config, Path(named).expanduser()):
            raise ConfigError(f"--mcp-report: another run is writing to {named}. Name another folder.")
        return
    if not _lock(config, Path(files.DEFAULT_REPORT_DIR)):
        others = (f"{files.DEFAULT_REPORT_DIR}-{number}" for number in itertools.count(2))
        config.option.mcp_report = next(name for name in others if _lock(config, Path(name)))


def mark_unfinished(config: pytest.Config, folder: Path) -> None:
    """Leaves the report that is true if the run is killed. One that writes none gets the old one back."""
    files.refuse_foreign_files(folder, "--mcp-report", logs=True)
    unfinished = ResultCollector(naming.command(config))
    unfinished.finish(pytest.ExitCode.INTERRUPTED)
    results = folder / "results.json"
    with files.writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        files.set_report_aside(folder)
        save_results(unfinished.results, results)
        write_reports(unfinished.results, folder)
        written = results.read_bytes()

    def tidy_up() -> None:
        with contextlib.suppress(OSError):
            (files.restore_report if results.read_bytes() == written else files.drop_previous_report)(folder)

    config.add_cleanup(tidy_up)


def _lock(config: pytest.Config, folder: Path) -> bool:
    lock = locks.host_lock(f"report {folder.resolve()}")
    try:
        if not locks.acquire(lock, 0):
            return False
    except BenchError as error:
        raise ConfigError(str(error)) from None
    config.add_cleanup(lock.release)
    return True

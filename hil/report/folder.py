"""The report folder. One run writes to it at a time, and it never shows an earlier run's verdict as ours."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from hil.errors import ConfigError

DEFAULT_REPORT_DIR = "mcp-report"
RERUN = "rerun"  # where printed rerun and replay lines report, so that they leave the full report alone
PREVIOUS = "previous"  # the last finished report, kept until this run has finished too

# How each file starts if we wrote it.
_REPORTS = {
    "results.json": b'"tool_version"',
    "report.html": b"<title>MCP test report",
    "summary.md": b"## MCP tests",
}
_LOGS = ("console.log", "flash.log", "transcript.log")
_HEAD_BYTES = 1024


def rerun_folder(folder: Path) -> Path:
    return folder if folder.name == RERUN else folder / RERUN


def refuse_foreign_files(folder: Path, option: str, *, logs: bool = False) -> None:
    """Raises if a file that we would write is someone else's."""
    foreign = [name for name, mark in _REPORTS.items() if mark not in _head(folder / name, mark)]
    # Logs hold the device's words, so only their neighbours show whose they are.
    if logs and not (folder / "results.json").exists():
        transcript = _head(folder / "transcript.log", b"?")
        if transcript and not transcript.startswith(b"== "):
            foreign += [name for name in _LOGS if (folder / name).exists()]
    if foreign:
        raise ConfigError(
            f"{option}: {folder / foreign[0]} is not from a test run, and would be overwritten. "
            "Move it, or name another folder."
        )


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"--mcp-report: cannot write to {folder} ({error.strerror}). Name another."
        ) from None


def set_report_aside(folder: Path) -> None:
    """After a killed run, `previous` still holds the last finished report, and keeps it."""
    if (folder / "results.json").exists() and not (folder / PREVIOUS / "results.json").exists():
        (folder / PREVIOUS).mkdir(exist_ok=True)
        _move_reports(folder, folder / PREVIOUS)


def restore_report(folder: Path) -> None:
    """For a run that has nothing to report."""
    for name in _REPORTS:
        (folder / name).unlink(missing_ok=True)
    _move_reports(folder / PREVIOUS, folder)
    _remove_if_empty(folder / PREVIOUS, folder)


def drop_previous_report(folder: Path) -> None:
    for name in _REPORTS:
        (folder / PREVIOUS / name).unlink(missing_ok=True)
    _remove_if_empty(folder / PREVIOUS)


def results_under(folder: Path) -> list[Path]:
    """The results.json of each run, without the reruns and the previous report that lie inside one."""
    return [
        file
        for file in sorted(folder.rglob("results.json"))
        if file.parent == folder
        or file.parent.name not in (RERUN, PREVIOUS)
        or not (file.parents[1] / file.name).exists()
    ]


def _head(path: Path, if_missing: bytes) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return if_missing


def _move_reports(source: Path, target: Path) -> None:
    for name in _REPORTS:
        if (source / name).exists():
            shutil.move(source / name, target / name)


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()

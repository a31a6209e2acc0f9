"""The report folder shows this run's verdict, and loses nobody's files."""

import contextlib
import shlex
import time

import pytest

from hil.data import ROOT, SUITES
from hil.report.results import load_results
from tests.support.runs import Background, run_command, run_pytest

pytestmark = pytest.mark.slow

PING = SUITES / "protocol/server/test_ping.py"
WAITS = """
import pathlib, time

def test_waits(mcp):
    pathlib.Path("started").touch()
    time.sleep(60)
"""


@contextlib.contextmanager
def running(tmp_path, *arguments):
    """A run that is in the middle of a test, and is killed on leaving."""
    (tmp_path / "test_waits.py").write_text(WAITS)
    with Background(["pytest", "test_waits.py", *arguments], None, cwd=tmp_path) as run:
        deadline = time.monotonic() + 60
        while not (tmp_path / "started").exists():
            assert time.monotonic() < deadline, run.output
            time.sleep(0.02)
        yield


def test_a_killed_run_leaves_no_pass_and_keeps_the_last_report(tmp_path):
    folder = run_pytest(tmp_path, PING).folder
    with running(tmp_path, f"--mcp-report={folder}"):
        pass
    assert (load_results(folder).exit_code, load_results(folder / "previous").exit_code) == (2, 0)
    assert not [name for name in ("summary.md", "report.html") if "Passed" in (folder / name).read_text()]
    assert run_pytest(tmp_path, PING).code == 0
    assert not (folder / "previous").exists()


def test_a_run_that_selects_nothing_leaves_the_last_report(tmp_path):
    before = (run_pytest(tmp_path, PING).folder / "results.json").read_bytes()
    run = run_pytest(tmp_path, PING, "-k", "nothing_at_all")
    assert (run.code, (run.folder / "results.json").read_bytes()) == (5, before)


def test_two_runs_at_once_never_share_a_folder(tmp_path):
    with running(tmp_path):
        default = run_command("pytest", PING, cwd=tmp_path)
        named = run_pytest(tmp_path, PING, "--mcp-report=mcp-report", cwd=tmp_path)
    assert (default.code, load_results(tmp_path / "mcp-report-2").exit_code) == (0, 0), default.output
    assert (named.code, "another run is writing" in named.output) == (4, True), named.output
    assert "test_ping" not in (tmp_path / "mcp-report/transcript.log").read_text()


@pytest.mark.parametrize("name", ["summary.md", "report.html", "results.json", "console.log"])
def test_a_users_file_is_not_overwritten(tmp_path, name):
    (tmp_path / "report").mkdir()
    (own := tmp_path / "report" / name).write_text("My notes")
    run = run_pytest(tmp_path, PING)
    assert (run.code, name in run.output, own.read_text()) == (4, True, "My notes"), run.output


def test_a_rerun_line_leaves_the_full_report(tmp_path):
    run = run_pytest(tmp_path, "suites/protocol/server/test_ids.py", "--mcp-sim-fault=id-kept-in-int32")
    before = (run.folder / "results.json").read_bytes()
    again = run_command(*shlex.split(run.outcomes("failed")[0].rerun), cwd=ROOT)
    assert (again.code, load_results(run.folder / "rerun").exit_code) == (1, 1), again.output
    assert (run.folder / "results.json").read_bytes() == before


def test_an_existing_folder_after_a_space_brings_in_nothing_of_the_projects_own_tests(tmp_path):
    run = run_command("pytest", "--collect-only", "--trace-config", "--mcp-report", tmp_path, cwd=ROOT)
    assert (run.code, "tests.conftest" in run.output) == (0, True)
    assert "tests.support.plugin" not in run.output

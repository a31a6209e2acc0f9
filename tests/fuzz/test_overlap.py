"""Several cases in flight."""

import shlex
import sys

from tests.support.peers import HERE
from tests.support.runs import run_command, run_pytest


def device(tmp_path, *fault):
    command = [sys.executable, str(HERE / "racy_server.py"), "{port}", str(tmp_path / "log"), *fault]
    return [f"--mcp-command={shlex.join(command)}", "--mcp-endpoint=/mcp", "--mcp-allow-tool=*"]


def test_only_calls_of_read_only_tools_overlap(tmp_path):
    run = run_pytest(tmp_path, "-m", "fuzz", "--mcp-fuzz-budget=200", *device(tmp_path))
    assert set((tmp_path / "log").read_text().split()) == {"read"}
    assert next(each.data for each in run.results.outcomes if each.data)["cases"] == 200
    assert "requests that overlap" not in run.output


def test_a_crash_under_overlap_is_a_finding_of_its_own_and_can_be_replayed(tmp_path):
    run = run_pytest(tmp_path, "-m", "fuzz", "--mcp-fuzz-budget=200", *device(tmp_path, "exits"))
    crashes = [each.case for each in run.outcomes("failed") if each.requirement == "fuzz.no-crash"]
    assert crashes == ["requests that overlap"], run.output
    (saved,) = (run.folder / "corpus").glob("requests-that-overlap*")
    assert run_command("mcp-hil", "replay", saved, *device(tmp_path, "exits"), cwd=tmp_path).code == 1
    assert run_command("mcp-hil", "replay", saved, *device(tmp_path), cwd=tmp_path).code == 0

"""Run, accept, and run again: what the terminal says each time."""

import json
import re

import pytest

from hil.cli.main import main
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

SERVER = "suites/protocol/server"


def first_lines(run, count=2):
    return run.output.partition(" MCP =")[2].splitlines()[1 : 1 + count]


def test_one_defect_takes_one_screen(tmp_path):
    options = [
        "--verbosity=0",
        f"{SERVER}/test_ids.py",
        "-m",
        "conformance",
        f"--junitxml={tmp_path / 'junit.xml'}",
    ]
    run = run_pytest(
        tmp_path, *options, "--mcp-sim-fault=id-kept-in-int32", env={"CI": "true", "COLUMNS": "80"}
    )
    assert first_lines(run, 1) == ["Failed: 1 cause."], run.output
    assert len(run.output.splitlines()) <= 55  # the dots of all other checks take 12 more
    assert all(f"      {label} " in run.output for label in ("effect", "sent", "received", "fix", "rerun"))
    assert "test_ids.py ." not in run.output
    failed, passed = re.search(r"(\d+) failed, (\d+) passed.* in [\d.]+s", run.output).groups()
    assert f"Checks: {failed} failed, {passed} passed" in run.output
    assert (tmp_path / "junit.xml").read_text().count("<failure") == int(failed) > 1
    assert json.loads((run.folder / "results.json").read_text())["counts"]["failed"] == int(failed)
    assert run.results.command.endswith(f" -m conformance {SERVER}/test_ids.py")


def test_verbose_shows_each_failure(tmp_path):
    run = run_pytest(
        tmp_path, "-vv", f"{SERVER}/test_ids.py", "-k", "exact", "--mcp-sim-fault=id-kept-in-int32"
    )
    assert "= FAILURES =" in run.output
    for name in ("summary.md", "report.html"):
        text = (run.folder / name).read_text("utf-8")
        assert ("the simulator (not a board)" in text, "on esp32" in text) == (True, False)
    assert run.results.command.endswith(f" -k exact {SERVER}/test_ids.py")


def test_what_is_new_and_what_is_fixed_come_first(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "def test_it(mcp):\n    mcp.request('prompts/list')\n    mcp.tools()\n"
    )
    wrong = {"prompts/list"}

    def answer(message, _):
        if message and message.get("method") in wrong:
            return http({"jsonrpc": "2.0", "id": 0, "result": {"prompts": [], "tools": []}})
        if message and message.get("method") == "prompts/list":
            return http({"jsonrpc": "2.0", "id": message["id"], "result": {"prompts": []}})
        return minimal_mcp(message)

    profile = tmp_path / "device.toml"
    profile.touch()
    with scripted(answer) as url:

        def run():
            return run_pytest(tmp_path, f"--mcp-url={url}", f"--mcp-profile={profile}", cwd=tmp_path)

        assert main(["accept", str(run().folder), str(profile)]) == 0
        same = run()
        assert (same.code, first_lines(same, 1)) == (0, ["Passed: 0 new causes, 0 fixed, 1 unchanged."])

        wrong.add("tools/list")
        worse = run()
        verdict, cause = first_lines(worse)
        assert (worse.code, verdict) == (1, "Failed: 1 new cause, 0 fixed, 1 unchanged.")
        assert "another id" in cause
        assert worse.results.causes[0].subjects == ["tools/list"]

        wrong.clear()
        better = run()
        verdict, fix = first_lines(better)
        assert (better.code, verdict) == (1, "Failed: 0 new causes, 1 fixed, 0 unchanged.")
        assert fix.startswith("Fixed: A reply carries another id")

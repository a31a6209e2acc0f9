"""Ctrl-C is how a long run is often ended."""

import os
import signal
import time

from hil.fuzz.steps import Step
from hil.fuzz_runner.corpus import save_case
from tests.fuzz.planted import REVISION
from tests.support.runs import start_pytest


def test_the_findings_so_far_are_reported(tmp_path):
    nested = (Step(payload=b"[" * 120),)
    save_case(tmp_path / "saved", "fuzz.no-crash", "deep nesting", "streamable-http", "2025-11-25", nested)
    options = [
        "--mcp-sim-fault=parser-recurses-without-limit",
        "--mcp-sim-fault=session-header-overflows-buffer",
        f"--mcp-fuzz-corpus={tmp_path / 'saved'}",
        "--mcp-fuzz-budget=1h",
    ]
    with start_pytest(tmp_path, "suites/protocol/fuzz", REVISION, *options) as background:
        deadline = time.monotonic() + 120
        while "Looking for the least input" not in background.output:  # of the second fault
            assert time.monotonic() < deadline, background.output
            time.sleep(0.05)
        os.kill(background.process.pid, signal.SIGINT)
        run = background.finish(120)
    assert "deep nesting" in [each.case for each in run.outcomes("failed")], run.output
    assert [each.reason for each in run.outcomes("not-run")] == ["the run was interrupted"]
    assert run.code == 2
    assert "deep nesting" in run.output
    assert "deep nesting" in (run.folder / "report.html").read_text("utf-8")

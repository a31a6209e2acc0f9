"""Few sockets, one session and a rate limit are all legal, and must not be taken for defects."""

import sys

import pytest

from tests.support.peers import HERE, free_port, serving
from tests.support.runs import run_pytest
from tests.support.suite_index import only

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("sockets", "sessions", "rate", "broken"),
    [(1, 9, 999, set()), (9, 1, 999, {"session.isolated"}), (9, 9, 3, set())],
    ids=["one socket", "one session", "three calls a second"],
)
def test_tools_are_still_checked(tmp_path, sockets, sessions, rate, broken):
    port = free_port()
    command = [sys.executable, HERE / "small_server.py", *map(str, (port, sockets, sessions, rate))]
    chosen = only("listed_tools_can_be_called", "sessions_work_side_by_side", "test_ping_gets")
    with serving(command, port, "/mcp") as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *chosen)
    assert (run.code, run.broken()) == (0, broken), run.output
    assert "tools.call" in {outcome.requirement for outcome in run.outcomes("passed")}

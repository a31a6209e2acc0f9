"""No false alarm against a client that we did not write."""

import sys

import pytest

from tests.support import peers
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow

PROFILE = """
[client]
connect = "go {url} {timeout_ms} {token}"
url = "127.0.0.1:0/mcp"
done = "^finished$"
"""


def run_against_official(tmp_path, *arguments, flags=()):
    (profile := tmp_path / "official.toml").write_text(PROFILE)
    port = peers.free_port()
    with peers.serving([sys.executable, peers.HERE / "official_client.py", str(port), *flags], port, ""):
        options = [f"--port=socket://127.0.0.1:{port}", f"--mcp-profile={profile}", "--mcp-strict"]
        return run_pytest(tmp_path, "suites/protocol/client", *options, *arguments)


def test_the_official_client_breaks_nothing(tmp_path):
    run = run_against_official(tmp_path)
    assert (run.code, run.broken()) == (0, set()), run.output
    passed = {outcome.requirement for outcome in run.outcomes("passed")}
    wanted = (
        "stream-replies",
        "new-session-after-404",
        "answers-ping",
        "last-event-id",
        "bearer-header",
        "recovers",
    )
    assert {f"client.{name}" for name in wanted} <= passed, run.output


def test_the_official_client_breaks_nothing_over_http_sse(tmp_path):
    run = run_against_official(tmp_path, "-k", "not bad_replies", flags=["--sse"])
    assert (run.code, run.broken()) == (0, set()), run.output
    passed = {outcome.requirement for outcome in run.outcomes("passed") if outcome.transport == "sse"}
    assert {"client.initialized", "client.follows-pages", "client.answers-ping"} <= passed, run.output

"""What checks hand on to save round trips, and where they must not."""

from urllib.parse import urlsplit

from benchmarks.delaying_proxy import DelayingProxy
from tests.support.peers import simulator
from tests.support.runs import run_pytest

CHECKS = ["suites/protocol/server/test_ids.py", "suites/protocol/server/test_tool_arguments.py"]


def test_plain_checks_share_a_connection_and_skipped_ones_a_session(tmp_path):
    def connections(folder, *paths):
        proxy = DelayingProxy(urlsplit(url).port, round_trip=0)
        with proxy.serving() as port:
            run = run_pytest(tmp_path / folder, f"--mcp-url=http://127.0.0.1:{port}/mcp_server", *paths)
        assert run.code == 0, run.output
        return proxy.connections, len([each for each in run.results.outcomes if not each.rule])

    with simulator("--revision=2025-11-25") as url:
        few, few_checks = connections("few", "suites/protocol/server/test_ping.py")
        more, more_checks = connections("more", *CHECKS, "suites/protocol/server/test_prompts.py")
    assert more - few < more_checks - few_checks

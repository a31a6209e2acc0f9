"""What checks hand on to save round trips, and where they must not."""

from urllib.parse import urlsplit

from benchmarks.delaying_proxy import DelayingProxy
from hil.wire.jsonrpc import dig
from tests.support.fragile_server import FragileServer
from tests.support.peers import simulator
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, result, scripted

CHECKS = """
import pytest
from hil.plugin import requirement

sessions = []

@pytest.fixture(autouse=True)
def seen(mcp):
    sessions.append(mcp.transport.session_id)
    yield
    if len(sessions) == 11:
        print("SESSIONS", *(sorted(set(sessions), key=sessions.index).index(each) for each in sessions))

@requirement("jsonrpc.parse-error")
def test_finds_out_about_the_device(mcp):
    mcp.fence()

@requirement("ping.empty-result")
def test_plain(mcp):
    mcp.fence()

@requirement("jsonrpc.parse-error")
def test_odd(mcp):
    assert [sent.subject for sent in mcp.history] == ["initialize", None]
    mcp.probe(b"{")

@requirement("logging.set-level")
def test_changes_the_session(mcp):
    mcp.set_log_level("debug")

@requirement("tools.call")
def test_calls_a_tool(mcp):
    mcp.call_tool("self.get_device_status")

@requirement("tools.list")
def test_same_area_then_ends_the_session(mcp, mcp_context):
    mcp_context.open().transport.request("DELETE", headers={"MCP-Session-Id": mcp.transport.session_id})

@requirement("ping.empty-result")
def test_fails(mcp):
    mcp.fence()
    assert False

@requirement("ping.empty-result")
def test_after_a_failure(mcp):
    mcp.fence()

@requirement("ping.empty-result")
def test_sends_a_delete_that_ends_nothing(mcp):
    mcp.transport.request("DELETE", headers={"MCP-Session-Id": "another"})

@requirement("ping.empty-result")
def test_after_a_delete(mcp):
    mcp.fence()

def test_of_a_user(mcp):
    mcp.fence()
"""


def test_only_a_session_that_is_as_good_as_new_is_passed_on(tmp_path):
    (tmp_path / "test_checks.py").write_text(CHECKS)
    with simulator("--revision=2025-11-25") as url:
        run = run_pytest(tmp_path, "-s", f"--mcp-url={url}", "test_checks.py", cwd=tmp_path)
    assert [outcome.case for outcome in run.outcomes("failed", "not-run")] == ["fails"], run.output
    assert "SESSIONS 0 1 1 1 2 2 3 4 4 5 6" in run.output


PLAIN_CHECKS = ["suites/protocol/server/test_ids.py", "suites/protocol/server/test_tool_arguments.py"]


def test_plain_checks_share_a_connection(tmp_path):
    def connections(folder, *paths):
        proxy = DelayingProxy(urlsplit(url).port, round_trip=0)
        with proxy.serving() as port:
            run = run_pytest(tmp_path / folder, f"--mcp-url=http://127.0.0.1:{port}/mcp_server", *paths)
        assert run.code == 0, run.output
        return proxy.connections, len([each for each in run.results.outcomes if not each.rule])

    with simulator("--revision=2025-11-25") as url:
        few, few_checks = connections("few", "suites/protocol/server/test_ping.py")
        more, more_checks = connections("more", *PLAIN_CHECKS, "suites/protocol/server/test_prompts.py")
    assert more - few < more_checks - few_checks


def test_a_check_gets_a_new_session_if_the_device_ends_the_one_that_was_handed_on(tmp_path):
    is_used = {}

    def answer(message, headers):
        method, session = dig(message, "method"), headers["Mcp-Session-Id"]
        if method == "initialize":
            is_used[session := f"s{message['id']}"] = False
            hello = {"capabilities": {"prompts": {}}, "serverInfo": {"name": "brief", "version": "1"}}
            return http(
                result(message, hello | {"protocolVersion": "2025-11-25"}), **{"Mcp-Session-Id": session}
            )
        if method == "prompts/list" and is_used.get(session):
            del is_used[session]
        if session not in is_used:
            return http(b"", 404)
        is_used[session] |= method == "ping"
        return http(result(message, {"prompts": []})) if method == "prompts/list" else minimal_mcp(message)

    checks = ["test_ids.py", "test_ping.py", "test_prompts.py::test_prompts_are_listed"]
    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *(f"suites/protocol/server/{each}" for each in checks))
    assert "prompts.list" in [outcome.requirement for outcome in run.outcomes("passed")], run.output


def test_no_more_openings_are_tried_on_a_device_that_one_has_hung(tmp_path):
    def react(server, _, body):
        return server.hang() or server.never() if b'"extensions"' in body else None

    check = "suites/transports/streamable_http/real_clients/test_openings.py::test_real_clients_can_connect"
    with FragileServer(react) as server:
        run = run_pytest(tmp_path, server.url, check, "--mcp-timeout=1")
    [hang] = run.outcomes("failed")
    assert hang.broke == "robustness.no-hang", run.output
    assert '"extensions"' in hang.traffic[0][1]
    assert (run.folder / "transcript.log").read_text("utf-8").count("(nothing for") == 1

"""Firmware with many defects at once: each is found with its own exchange, and none is blamed on another."""

import pytest

from hil.client.tool_policy import NO_SUCH_TOOL
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.runs import run_command, run_pytest
from tests.support.scripted_http import http, result, scripted
from tests.support.suite_index import only

pytestmark = pytest.mark.slow

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("good", "no_text")]
RESOURCES = [{"uri": f"dev://{name}", "name": name} for name in ("large", "small")]
CHOSEN = (
    "ping or any-id or invalid-params or refusal-status or version-fallback or params-case or name-case"
    " or header-case or any-spelling or tools.call or resources.read or uri-syntax or resources.mime-type"
    " or tasks.cancel-stays or batch.accepted"
)


def error(message, code):
    return http({"jsonrpc": "2.0", "id": message.get("id"), "error": {"code": code, "message": "No"}})


def greeting(message):
    asked = message["params"]["protocolVersion"]
    if asked == "1999-01-01":
        return error(message, -32602)
    agreed = asked if asked == "2025-03-26" else "2025-06-18"
    declared = {"capabilities": {"tools": {}, "resources": {}}, "serverInfo": {"name": "a", "version": "1"}}
    return http(result(message, {"protocolVersion": agreed, **declared}))


def firmware(message, _headers):
    if not isinstance(message, dict):
        return http(b"", 405)
    method, params = message.get("method"), message.get("params")
    named = params if isinstance(params, dict) else {}
    if "id" not in message or method is None:
        return error(message, -32601) if "unknown" in str(method) else http(b"", 202)
    if isinstance(message["id"], int) and message["id"] < 0:
        return error(message, -32600)
    if method == "initialize":
        return greeting(message)
    if method == "resources/read" and named.get("uri") == "dev://large":
        return http(b"")
    if method == "resources/read" and named.get("uri") == "dev://small":
        return http(result(message, {"contents": [{"uri": "dev://small", "text": "a"}]}))
    if method == "tools/call" and (named == {} or named.get("name") in ("good", "no_text")):
        text = {} if named.get("name") == "no_text" else {"text": "a"}
        return http(result(message, {"content": [{"type": "text", **text}]}))
    lists = {"tools/list": {"tools": TOOLS}, "resources/list": {"resources": RESOURCES}}
    if method in lists:
        return http(result(message, lists[method]))
    return error(message, -32602 if method in ("tools/call", "resources/read") else -32601)


@pytest.fixture(scope="module")
def url():
    with scripted(firmware) as found:
        yield found


@pytest.fixture(scope="module")
def run(url, tmp_path_factory):
    arguments = ["-m", "conformance", "-k", CHOSEN, f"--mcp-url={url}", "--mcp-allow-tool=*"]
    return run_pytest(tmp_path_factory.mktemp("controls"), *arguments)


def failure(run, requirement):
    [outcome] = [each for each in run.outcomes("failed") if each.broke == requirement]
    return " ".join(outcome.findings), "\n".join(text for _, text in outcome.traffic)


def test_each_defect_fails_its_own_requirement_and_no_other(run):
    assert run.broken() == {
        *("ping.empty-result", "jsonrpc.any-id", "jsonrpc.invalid-params", "http.refusal-status"),
        *("lifecycle.version-fallback", "schema.result", "jsonrpc.request-answered"),
    }, run.output
    passed = {outcome.requirement for outcome in run.outcomes("passed")}
    assert {
        "http.header-case",
        "jsonrpc.any-spelling",
        "resources.uri-syntax",
        "jsonrpc.params-case",
    } <= passed


def test_checks_that_a_defect_stops_are_not_run(run):
    assert {(each.requirement, each.blocked_by) for each in run.outcomes("not-run")} == {
        ("lifecycle.early-ping", "ping.empty-result"),
        ("resources.read", "jsonrpc.request-answered"),
    }


@pytest.mark.parametrize(
    ("requirement", "own", "other"),
    [
        ("jsonrpc.any-id", '"id":-', "3f2b8c1e"),
        ("jsonrpc.invalid-params", '"params":{}', '"name":null'),
        ("http.refusal-status", "notifications/mcp-hil/unknown", '"code":-1,'),
        ("lifecycle.version-fallback", "1999-01-01", "2025-01-01"),
        ("jsonrpc.request-answered", "dev://large", "dev://small"),
        ("schema.result", "no_text", NO_SUCH_TOOL),
    ],
)
def test_finding_shows_its_own_exchange(run, requirement, own, other):
    _, traffic = failure(run, requirement)
    assert own in traffic
    assert other not in traffic


def test_findings_name_their_tool_or_resource(run):
    assert "no_text" in failure(run, "schema.result")[0]
    assert "dev://large" in failure(run, "jsonrpc.request-answered")[0]


def test_only_a_revision_that_the_device_agrees_to_is_advised(run, url, tmp_path):
    reasons = {outcome.requirement: outcome.reason for outcome in run.outcomes("skipped")}
    assert "--mcp-revision" not in reasons["tasks.cancel-stays"]
    advice = reasons["batch.accepted"].partition(": add ")[2].split()
    again = run_command("mcp-hil", "run", "-k", "batch.accepted", f"--mcp-url={url}", *advice, cwd=tmp_path)
    assert "batch.accepted" in again.broken(), again.output


def test_reads_that_all_go_unanswered_are_one_cause(tmp_path):
    class Server(FragileServer):
        def _answer(self, message):
            if message["method"] == "resources/list":
                return {"result": {"resources": [{"uri": "dev://status", "name": "status"}]}}
            answer = super()._answer(message)
            answer.get("result", {}).get("capabilities", {})["resources"] = {}
            return answer

    checks = only("listed_resources_can_be_read", "unknown_resource", "bad_uri", "unusable_params_are")
    with Server(lambda _, __, body: b"" if b'"resources/read"' in body else None) as server:
        done = run_pytest(tmp_path, server.url, *checks, short_waits(tmp_path))
    causes = [cause.id for cause in done.results.having("failed") if "resources/read" in cause.findings[0]]
    assert causes == ["jsonrpc.request-answered/method/resources/read"], done.output

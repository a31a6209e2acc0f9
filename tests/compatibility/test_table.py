"""The compatibility table of whole runs, and --mcp-client."""

import pytest

from hil.config.profile import load_profile
from hil.config.settings import read_settings
from hil.errors import ConfigError
from hil.sim.faults.refused_http import CORS
from hil.verdict.advice import advice_for
from hil.wire.clients import client_rules, clients, openings
from hil.wire.requirements import catalogue
from suites.transports.streamable_http.support.traits import HABITS
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

TOOL_CHECKS = "suites/protocol/server/test_compatibility.py"
HTTP_CHECKS = "suites/transports/streamable_http/real_clients"
OLDER_ERA = "--mcp-revision=2025-11-25"

# For each fault: words of its finding, and the clients whose rows then have that.
TOOL_FAULTS = {
    "tool-name-with-dots": ("rename it to self_board_read", "claude-desktop codex anthropic openai"),
    "tool-name-of-70-characters": ("name of 70", "claude-desktop vscode cursor gemini openai"),
    "argument-named-with-brackets": ('"nodes[]"', "claude-desktop claude-code anthropic"),
    "argument-without-type": ("no type for the argument nodes", "claude-code gemini home-assistant"),
    "array-without-items": ("no items for the argument nodes", "vscode gemini"),
    "schema-one-of-at-the-root": ("oneOf at the root", "claude-code anthropic openai"),
    "schema-without-properties": ("inputSchema with no properties", "codex openai"),
    "enum-of-numbers": ("enum that is not of strings", "gemini"),
    "argument-of-two-types": ("list as type", "cursor gemini"),
    "pattern-with-lookahead": ("lookaround", "codex openai"),
    "tool-description-empty": ("no description", "bedrock"),
    "tool-description-long": ("description of 2400", "claude-code openai"),
    "tool-returns-its-whole-log": ('"read_log" returned 120006', "claude-desktop claude-code"),
    "a-tool-for-each-pin": ("The device lists", "vscode cursor"),
    "capability-lists-its-methods": ('member "list"', "java"),
}
HTTP_FAULTS = {
    "http-1.0-without-connection": ("HTTP/1.0", "claude-code"),
    "http-stalls-on-h2c": ("Upgrade: h2c", "java"),
    "http-web-page-for-every-path": ("/.well-known/oauth-protected-resource", "claude-desktop claude-code"),
    "cors-without-mcp-headers": ("does not allow MCP-Protocol-Version, MCP-Session-Id", "browser"),
    "extensions-of-a-client-refused": ('capability "extensions"', "vscode"),
    "http-411-for-chunked-body": ("chunked body", "csharp-sdk"),
}


def with_faults(*names):
    return [f"--mcp-sim-fault={name}" for name in names]


def rows_with(run, words):
    return " ".join(
        row.id
        for row in run.results.compatibility.clients
        if any(words in finding for obstacle in row.obstacles for finding in obstacle.findings)
    )


def statuses(run):
    return {row.id: row.status for row in run.results.compatibility.clients}


@pytest.fixture(scope="module")
def tool_run(tmp_path_factory):
    return run_pytest(tmp_path_factory.mktemp("tools"), TOOL_CHECKS, *with_faults(*TOOL_FAULTS))


@pytest.fixture(scope="module")
def http_run(tmp_path_factory):
    arguments = [HTTP_CHECKS, OLDER_ERA, "--mcp-timeout=2", *with_faults(*HTTP_FAULTS)]
    return run_pytest(tmp_path_factory.mktemp("http"), *arguments)


@pytest.mark.slow
@pytest.mark.parametrize("fault", TOOL_FAULTS)
def test_a_tool_is_named_with_the_clients_that_refuse_it(tool_run, fault):
    words, expected = TOOL_FAULTS[fault]
    assert (tool_run.code, rows_with(tool_run, words)) == (0, expected), tool_run.output


@pytest.mark.slow
@pytest.mark.parametrize("fault", HTTP_FAULTS)
def test_a_header_is_named_with_the_clients_that_it_stops(http_run, fault):
    words, expected = HTTP_FAULTS[fault]
    assert (http_run.code, rows_with(http_run, words)) == (0, expected), http_run.output
    assert {statuses(http_run)[name] for name in expected.split()} == {"cannot-connect"}


@pytest.mark.slow
def test_what_has_a_check_of_its_own_is_not_reported_again_by_the_openings(http_run):
    [opening] = [each for each in http_run.results.outcomes if each.requirement == "compat.opening"]
    assert [finding.partition(":")[0] for finding in opening.findings] == ['With the capability "extensions"']


@pytest.mark.slow
def test_every_report_has_the_table(http_run):
    [line] = [line for line in http_run.output.splitlines() if line.startswith("  cannot connect:")]
    assert "Java clients (http.upgrade-ignored)" in line
    assert "| Java clients | cannot connect | With the header Upgrade" in (
        http_run.folder / "summary.md"
    ).read_text("utf-8")
    page = (http_run.folder / "report.html").read_text("utf-8")
    assert 'href="https://github.com/mrexodia/ida-pro-mcp/issues/512"' in page
    assert "No real client ran here" in page


@pytest.mark.slow
def test_no_client_is_cleared_by_checks_that_did_not_run(tool_run, http_run):
    assert statuses(tool_run)["python-sdk"] == statuses(http_run)["bedrock"] == "unchecked"


@pytest.mark.slow
def test_the_clean_simulator_clears_the_clients_that_take_its_tools(tmp_path):
    needed = " or ".join({name for rule in client_rules() for name in rule.requirements})
    run = run_pytest(tmp_path, "-m", "conformance", "-k", needed, "--mcp-strict", "--mcp-client=cursor")
    assert (run.code, run.broken()) == (0, set()), run.output
    cleared = [name for name, status in statuses(run).items() if status == "no-known-obstacle"]
    assert cleared == [
        "claude-code",
        "cursor",
        "bedrock",
        "typescript-sdk",
        "python-sdk",
        "java",
        "csharp-sdk",
    ]
    assert (statuses(run)["claude-desktop"], statuses(run)["browser"]) == ("loses-all-tools", "unchecked")


@pytest.mark.slow
def test_a_poor_but_legal_device_stops_no_opening(tmp_path):
    poor = [f"--mcp-sim-personality={name}" for name in ("one-socket", "small-requests", "oldest-revision")]
    run = run_pytest(tmp_path, HTTP_CHECKS, *poor, "--mcp-strict")
    obstacles = [obstacle for row in run.results.compatibility.clients for obstacle in row.obstacles]
    assert (run.code, obstacles) == (0, []), run.output


@pytest.mark.slow
def test_whole_cors_is_no_finding(tmp_path):
    def answer(message, _):
        response = http(b"", 204) if message is None else minimal_mcp(message)
        headers = "".join(f"{name}: {value}\r\n" for name, value in CORS.items())
        return response.replace(b"\r\n", f"\r\n{headers}Mcp-Session-Id: a\r\n".encode(), 1)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"{HTTP_CHECKS}/test_cors.py", f"--mcp-url={url}")
    assert [each.status for each in run.results.outcomes if each.requirement == "compat.cors"] == ["passed"]


@pytest.mark.slow
def test_only_the_obstacles_of_named_clients_fail(tmp_path):
    (profile := tmp_path / "device.toml").write_text('clients = "C#"')
    faults = with_faults("enum-of-numbers", "tool-description-long", "http-411-for-chunked-body")
    checks = [TOOL_CHECKS, f"{HTTP_CHECKS}/test_openings.py", "-k", "enum or descriptions or compat.opening"]
    run = run_pytest(tmp_path, *checks, *faults, "--mcp-client=Gemini CLI", f"--mcp-profile={profile}")
    assert run.code == 1, run.output
    assert {each.broke for each in run.outcomes("failed")} == {"compat.enum-values", "compat.opening"}
    assert {each.broke for each in run.outcomes("warning")} == {"compat.descriptions"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Claude Code", "claude-code"),
        ("claude_desktop", "claude-desktop"),
        ("VS-Code", "vscode"),
        (".NET", "csharp-sdk"),
    ],
)
def test_clients_are_named_as_users_type_them(typed, meant):
    assert read_settings({"--mcp-client": [f"{typed}, HomeAssistant"]}).clients == (meant, "home-assistant")


@pytest.mark.parametrize(
    ("typed", "advice"), [("claude", "claude-desktop or claude-code"), ("emacs", "Use one of")]
)
def test_an_unknown_client_gets_the_choices(typed, advice):
    with pytest.raises(ConfigError, match=advice):
        read_settings({"--mcp-client": [typed]})


def test_the_profile_key_in_the_singular_is_explained(tmp_path):
    (profile := tmp_path / "device.toml").write_text('client = "cursor"')
    with pytest.raises(ConfigError, match="write clients"):
        load_profile(str(profile))


def test_the_rules_name_only_what_exists():
    for rule in client_rules():
        assert {*rule.clients, *rule.not_for} <= clients().keys()
        assert set(rule.requirements) <= catalogue().keys()
        assert rule.sources
    assert {habit for opening in openings() for habit in opening.habits} == HABITS.keys()
    assert {trait.checked_by for trait in HABITS.values()} <= {None, *catalogue()}
    read = {name for rule in client_rules() for name in rule.requirements}
    assert all(name in read for name in catalogue() if name.startswith("compat."))
    assert [name for name in read if not advice_for(name)] == []


@pytest.mark.slow
def test_checks_that_do_not_apply_leave_a_named_client_green(tmp_path):
    tools = [{"name": "read", "description": "Reads.", "inputSchema": {"type": "object", "properties": {}}}]
    with scripted(lambda message, _: minimal_mcp(message, tools)) as url:
        run = run_pytest(tmp_path, TOOL_CHECKS, f"--mcp-url={url}", "--mcp-client=claude-code")
    assert run.code == 0, run.output
    assert "compat.result-size" in {each.requirement for each in run.outcomes("skipped")}
    assert statuses(run)["claude-code"] == "unchecked"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("origin", "code"), [(None, 11), ("https://other.invalid", 1), ("https://app.invalid", 0)]
)
def test_a_named_browser_needs_an_allowed_origin(tmp_path, origin, code):
    def answer(message, headers):
        is_allowed = headers.get("Origin") == "https://app.invalid"
        cors = "".join(f"{name}: {value}\r\n" for name, value in CORS.items() if is_allowed)
        return minimal_mcp(message).replace(b"\r\n", f"\r\n{cors}".encode(), 1)

    options = ["--mcp-client=browser", *([f"--mcp-header=Origin: {origin}"] if origin else [])]
    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"{HTTP_CHECKS}/test_cors.py", f"--mcp-url={url}", *options)
    assert run.code == code, run.output


@pytest.mark.slow
def test_an_error_for_the_initialized_notification_is_the_cause_that_stops_a_client(tmp_path):
    def answer(message, _):
        if isinstance(message, dict) and "id" not in message:
            return http({"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Unknown"}})
        return minimal_mcp(message)

    checks = "real_clients_can_connect or refusal_has_an_error_status"
    with scripted(answer) as url:
        run = run_pytest(tmp_path, "suites/transports/streamable_http", "-k", checks, f"--mcp-url={url}")
    [cause] = [each for each in run.results.causes if each.id == "jsonrpc.notification-unanswered"]
    assert (cause.harm, cause.clients) == ("no-connection", ["Codex"]), run.output

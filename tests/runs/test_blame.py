"""With only a URL, a crash or hang is laid to its request, and costs other checks nothing."""

import sys
import time

import pytest

from hil.cli.main import main
from hil.client.dispatcher import INITIALIZED
from hil.device.health import CRASH
from hil.fuzz.steps import Step
from hil.fuzz_runner.corpus import save_case
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.runs import run_pytest
from tests.support.scripted_http import http

pytestmark = pytest.mark.slow

FUZZ = "suites/protocol/fuzz"
POKE = Step(payload=b'{"jsonrpc":"2.0","id":100000,"method":"tools/call","params":{"name":"poke"}}')
TOOL_CHECKS = [
    "suites/protocol/server/test_tool_calls.py::test_listed_tools_can_be_called",
    "suites/protocol/server/test_ping.py",
]


def statuses(done):
    return [outcome.status for outcome in done.results.outcomes if not outcome.rule]


def on(method, misbehave):
    return lambda server, _, body: misbehave(server) if f'"{method}"'.encode() in body else None


@pytest.mark.parametrize(
    ("react", "request_name", "others"),
    [
        (on("ping", FragileServer.reboot), "ping", ["passed", "not-run"]),
        (on("server/discover", FragileServer.reboot), "server/discover", ["passed", "passed"]),
        (on(INITIALIZED, FragileServer.reboot), INITIALIZED, ["not-run", "not-run"]),
        (on("poke", FragileServer.reboot), "tools/call poke", ["passed", "passed"]),
        (on("poke", lambda server: server.reboot_in(0.2)), "tools/call poke", ["passed", "passed"]),
    ],
    ids=["ping", "the probe for a newer revision", "the handshake", "a tool", "a tool, later"],
)
def test_a_crash_on_what_many_checks_send_is_one_failure_and_costs_them_nothing(
    tmp_path, react, request_name, others
):
    with FragileServer(react) as server:
        done = run_pytest(tmp_path, server.url, *TOOL_CHECKS, short_waits(tmp_path), "--mcp-timeout=3")
    failures = [(outcome.case, outcome.broke) for outcome in done.outcomes("failed")]
    assert (failures, statuses(done)) == ([(request_name, CRASH)], others), done.output
    assert f"The device crashes on {request_name.split()[-1]}" in done.output


def test_a_restart_after_the_reply_names_the_request(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "def test_it(mcp, mcp_context): mcp.request('own/method'); mcp_context.release(mcp)"
    )

    def react(server, verb, _):
        is_due = verb == "DELETE" and b"own/method" in server.bodies[-2]
        return server.reboot() + http(b"") if is_due else None

    with FragileServer(react, down_s=0) as server:
        done = run_pytest(tmp_path, server.url, cwd=tmp_path)
    assert "The device crashes on own/method" in done.output


def test_a_restart_a_while_after_a_prompt_is_not_laid_to_the_next_test(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import time\n"
        "def test_guilty(mcp): mcp.request('prompts/get', {'name': 'a'})\n"
        "def test_innocent(mcp): time.sleep(1)"
    )
    with FragileServer(on("prompts/get", lambda server: server.reboot_in(0.6)), down_s=0) as server:
        done = run_pytest(tmp_path, server.url, short_waits(tmp_path, 0.6), cwd=tmp_path)
    [crash] = done.outcomes("failed")
    assert (crash.broke, "guilty" in crash.rerun) == (CRASH, True), done.output


@pytest.mark.parametrize("name", ["ping", "poke"])
def test_a_known_hang_on_what_many_checks_send_is_not_provoked_by_any(tmp_path, name):
    options, profile = [*TOOL_CHECKS, short_waits(tmp_path), "--mcp-timeout=0.5"], tmp_path / "device.toml"
    with FragileServer(on(name, lambda server: server.hang() or server.never())) as server:
        first = run_pytest(tmp_path, server.url, *options)
    main(["accept", str(first.folder), str(profile)])
    with FragileServer(on(name, lambda server: server.hang() or server.never())) as server:
        second = run_pytest(tmp_path, server.url, *TOOL_CHECKS, "--mcp-timeout=2", f"--mcp-profile={profile}")
    assert (first.code, second.code, statuses(second)[0]) == (1, 0, "passed"), first.output + second.output


def test_the_fuzzer_takes_no_slow_reboot_with_an_open_port_for_a_hang(tmp_path):
    back_at = [0]

    def react(server, _, body):
        if body.endswith(b'"name":"poke"}}') and not server.reboots:
            back_at[0] = time.monotonic() + 2.8
            server.reboot()
        return server.never() if time.monotonic() < back_at[0] else None

    case = save_case(tmp_path, "fuzz.no-crash", "poke", "streamable-http", "2025-11-25", (POKE,))
    replay = [FUZZ, f"--mcp-fuzz-corpus={case}", "--mcp-fuzz-budget=0"]
    with FragileServer(react, down_s=0) as server:
        done = run_pytest(tmp_path, server.url, *replay, "--mcp-timeout=1")
    assert "fuzz.no-hang" not in done.broken(), done.output
    assert "lost a session" in done.outcomes("failed")[0].findings[0], done.output


def test_a_reboot_that_the_fuzzer_cannot_bring_back_still_fails(tmp_path):
    def react(server, _, body):
        is_fuzzed = b'"id":10' in body and len(server.bodies) > 100
        return server.reboot() if is_fuzzed and not server.reboots else None

    with FragileServer(react, down_s=0) as server:
        done = run_pytest(tmp_path, server.url, FUZZ, short_waits(tmp_path), "--mcp-fuzz-budget=100")
    assert (server.reboots, "fuzz.no-crash" in done.broken()) == (1, True), done.output


def test_the_fuzzer_traces_a_delayed_reboot_to_its_call(tmp_path):
    fatal = b'"name":"poke","arguments":null'
    react = lambda server, _, body: server.reboot_in(0.2) if fatal in body else None  # noqa: E731
    with FragileServer(react, down_s=0) as server:
        done = run_pytest(tmp_path, server.url, FUZZ, short_waits(tmp_path), "--mcp-fuzz-budget=300")
    [crash] = [outcome for outcome in done.outcomes("failed") if outcome.broke == "fuzz.no-crash"]
    assert [fatal.decode() in text for label, text in crash.traffic if label == "input"] == [True], (
        done.output
    )


@pytest.mark.parametrize("can_reset", [False, True])
def test_a_session_table_that_stays_full_is_emptied_by_a_reset(tmp_path, can_reset):
    was_reset = tmp_path / "reset"

    def react(server, verb, body):
        if was_reset.exists():
            was_reset.unlink()
            return server.reboot()
        if b'"initialize"' in body and len(server.sessions) >= 12:
            return http(b"Too many sessions", 500)
        return http(b"", 405) if verb == "DELETE" else None

    (tmp_path / "test_mine.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(6))\ndef test_it(mcp, n): mcp.fence()"
    )
    reset = f"--mcp-reset-command='{sys.executable}' -c \"open('reset', 'w')\""
    with FragileServer(react) as server:
        done = run_pytest(tmp_path, server.url, *[reset] * can_reset, cwd=tmp_path)
    expected = (0, False) if can_reset else (11, True)
    assert (done.code, "table is full: let DELETE" in done.output) == expected, done.output


def test_a_table_that_deleted_sessions_fill_is_one_failure_and_costs_no_check(tmp_path):
    was_reset = tmp_path / "reset"

    def react(server, verb, body):
        if was_reset.exists():
            was_reset.unlink()
            return server.reboot()
        if b'"initialize"' in body and len(server.sessions) >= 20:
            return http(b"Too many sessions", 503)
        return http(b"") if verb == "DELETE" else None

    reset = f"--mcp-reset-command='{sys.executable}' -c \"open('{was_reset}', 'w')\""
    with FragileServer(react) as server:
        done = run_pytest(
            tmp_path, server.url, reset, "suites/protocol/server/test_negotiation.py", "-k", "bad_"
        )
    assert (done.broken(), statuses(done)) == ({"session.table-recovers"}, ["passed"] * 6), done.output


def test_a_crash_on_the_headers_of_the_probe_for_a_newer_revision_is_laid_to_that_probe(tmp_path):
    class Server(FragileServer):
        def sees_headers(self, headers):
            return self.reboot() if headers["MCP-Protocol-Version"] == "2026-07-28" else None

    with Server() as server:
        done = run_pytest(tmp_path, server.url, TOOL_CHECKS[0], short_waits(tmp_path), "--mcp-timeout=3")
    assert [outcome.case for outcome in done.outcomes("failed")] == ["server/discover"], done.output


def test_a_reboot_after_the_last_test_is_waited_for(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_poke(mcp):\n    mcp.call_tool('poke')\n")
    with FragileServer(on("poke", lambda server: server.reboot_in(0.8))) as server:
        done = run_pytest(tmp_path, server.url, short_waits(tmp_path, 0.2), cwd=tmp_path)
    assert (done.code, done.broken()) == (1, {CRASH}), done.output

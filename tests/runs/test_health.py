"""Whether the device restarted or hangs, and whose fault that is, on devices unlike the simulator."""

import itertools
import secrets
import threading
import time
from types import SimpleNamespace

import pytest

from hil.cli.main import main
from hil.fuzz.steps import Step
from hil.fuzz_runner.corpus import save_case
from tests.support.fragile_server import PANIC, TOOLS, WATCHDOG, FragileServer, short_waits
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

CRASH, HANG = "robustness.no-crash", "robustness.no-hang"
TESTS = """
import contextlib, time
from hil.errors import DeviceError

def test_before(mcp):
    mcp.call_tool("peek")

def test_culprit(mcp):
    with contextlib.suppress(DeviceError):
        mcp.call_tool("poke")

def test_after(mcp):
    for _ in range(20):
        mcp.request("ping")
        time.sleep({pause})
"""
FUZZ = ["suites/protocol/fuzz", "--mcp-fuzz-budget=150"]


@pytest.fixture
def run(tmp_path):
    """Runs the three tests."""

    def run(server, *options, pause=0, watchdog_s=0.1):
        (tmp_path / "test_mine.py").write_text(TESTS.format(pause=pause))
        return run_pytest(tmp_path, server.url, short_waits(tmp_path, watchdog_s), *options, cwd=tmp_path)

    return run


def on_poke(misbehave):
    return lambda server, _, body: misbehave(server) if b'"name":"poke"' in body else None


def later(seconds, act):
    threading.Timer(seconds, act).start()


def failures(done):
    return [(outcome.case, outcome.broke) for outcome in done.outcomes("failed")]


@pytest.mark.parametrize(
    "device",
    [{"down_s": 0}, {"down_s": 0, "sessions": 4}, {"sessions": 0}, {"sessions": 1}],
    ids=["a-lost-session", "one-of-four-sessions", "a-closed-port", "one-session"],
)
def test_a_reboot_is_told_with_only_a_url(run, device):
    with FragileServer(on_poke(FragileServer.reboot), **device) as server:
        done = run(server)
    assert (done.code, failures(done), done.outcomes("not-run")) == (1, [("culprit", CRASH)], []), done.output


def test_a_reboot_that_shows_only_in_the_uptime(run):
    with FragileServer(on_poke(FragileServer.reboot), sessions=0, down_s=0, tells_uptime=True) as server:
        done = run(server)
    assert (failures(done), "uptime went back" in done.output) == ([("culprit", CRASH)], True), done.output


def test_a_reboot_that_shows_only_in_the_lowest_free_heap(run):
    def heap(server):
        lowest = 80000 - len(server.bodies) + 500 * server.reboots
        return f"Free heap: 90000 bytes\nMin free heap: {lowest} bytes"

    with FragileServer(on_poke(FragileServer.reboot), sessions=0, down_s=0, heap=heap) as server:
        done = run(server)
    assert (failures(done), "free heap went up" in done.output) == ([("culprit", CRASH)], True), done.output


def test_a_lowest_free_heap_that_goes_up_and_down_by_itself_is_no_reboot(run):
    figures = itertools.cycle([80000, 79000])
    with FragileServer(sessions=0, heap=lambda _: f'{{"minFreeHeap":{next(figures)}}}') as server:
        done = run(server)
    assert (done.code, sum(b"heap_info" in body for body in server.bodies) > 2) == (0, True), done.output


@pytest.mark.parametrize("tells_uptime", [True, False])
def test_a_dropped_connection_alone_is_no_reboot_and_the_run_says_if_it_could_not_tell(run, tells_uptime):
    with FragileServer(on_poke(lambda _: b""), sessions=0, tells_uptime=tells_uptime) as server:
        done = run(server)
    assert (done.code, "restart would have gone unseen" in done.output) == (0, not tells_uptime), done.output


def test_a_device_with_one_session_that_serves_any_id_without_it_has_not_rebooted(run):
    current = []

    def answer(message, headers):
        if message is None:  # a DELETE
            current.clear()
        elif message.get("method") == "initialize":
            current[:] = [secrets.token_hex(8)]
            return minimal_mcp(message).replace(b"\r\n", f"\r\nMcp-Session-Id: {current[0]}\r\n".encode(), 1)
        elif current and headers["Mcp-Session-Id"] not in current:
            return http(b"", 404)
        return minimal_mcp(message, TOOLS)

    with scripted(answer) as url:
        done = run(SimpleNamespace(url=f"--mcp-url={url}"))
    assert done.code == 0, done.output


def test_a_reboot_soon_after_a_reply_is_traced_to_its_call_with_no_console(run):
    with FragileServer(on_poke(lambda server: server.reboot_in(0.5))) as server:
        done = run(server, pause=0.05, watchdog_s=0.5)
    assert failures(done) == [("culprit", CRASH)], done.output
    assert '"name":"poke"' in dict(done.outcomes("failed")[0].traffic)["sent"]


def test_a_crash_shows_the_request_that_broke_and_not_those_that_found_the_port_closed(tmp_path):
    with FragileServer(lambda server, verb, _: server.reboot() if verb == "GET" else None) as server:
        done = run_pytest(
            tmp_path, server.url, "suites/transports/streamable_http", "-k", "notification_gets_202"
        )
    [failure] = done.outcomes("failed")
    assert (failure.broke, failure.traffic[0]) == (CRASH, ("sent", "HTTP GET")), done.output


def test_a_console_that_prints_nothing_vouches_for_nothing(run):
    with FragileServer(on_poke(FragileServer.reboot)) as server:
        done = run(server, server.console)
    assert (failures(done), "printed nothing" in done.output) == ([("culprit", CRASH)], True), done.output


@pytest.mark.parametrize("down_s", [0, 0.3])
def test_a_reboot_on_delete_is_one_crash(run, down_s):
    with FragileServer(
        lambda server, verb, _: server.reboot() if verb == "DELETE" else None, down_s=down_s
    ) as server:
        done = run(server)
    assert (failures(done), done.outcomes("not-run")) == ([("deleting a session", CRASH)], []), done.output


def test_a_hang_on_delete_is_not_laid_to_the_first_test_nor_provoked_once_it_is_known(run, tmp_path):
    def react(server, verb, _):
        return server.hang() if verb == "DELETE" else None

    with FragileServer(react) as server:
        done = run(server, "--mcp-timeout=0.5")
    assert failures(done) == [("deleting a session", HANG)], done.output
    main(["accept", str(done.folder), str(tmp_path / "device.toml")])
    with FragileServer(react) as server:
        done = run(server)
    assert done.code == 0, done.output


def test_a_panic_on_delete_is_one_crash_with_its_backtrace_and_is_not_provoked_again(tmp_path):
    with FragileServer(lambda server, verb, _: server.reboot(*PANIC) if verb == "DELETE" else None) as server:
        checks = "suites/transports/streamable_http/test_sessions.py", "-k", "delete or ids_differ"
        done = run_pytest(tmp_path, server.url, server.console, short_waits(tmp_path), *checks)
    assert failures(done) == [("deleting a session", CRASH)], done.output
    assert "0x42001234" in done.outcomes("failed")[0].backtrace[0]
    assert (server.reboots, {each.blocked_by for each in done.outcomes("not-run")}) == (1, {CRASH})


def test_looking_at_a_device_does_not_use_up_its_only_session(run):
    def react(server, _, body):
        return http(b"", 503) if b'"initialize"' in body and server.sessions else None

    with FragileServer(react) as server:
        done = run(server)
    assert done.code == 0, done.output


@pytest.mark.parametrize("pause", [0, 0.07], ids=["after-the-last-test", "in-a-later-test"])
def test_a_late_watchdog_is_traced_to_its_request(run, pause):
    with FragileServer(on_poke(lambda server: later(1, lambda: server.print(*WATCHDOG)))) as server:
        done = run(server, server.console, pause=pause, watchdog_s=1)
    assert failures(done) == [("culprit", CRASH)], done.output
    [failure] = done.outcomes("failed")
    assert "sensor_loop" in failure.findings[0]
    assert failure.console[-1].endswith("CPU 0: worker")
    assert '"name":"poke"' in dict(failure.traffic)["sent"]
    assert "test_culprit" in failure.rerun


def test_a_crash_after_a_wifi_disconnect_is_a_crash(run):
    def crash(server):
        server.print("I (900) wifi:state: run -> init (6c0)")
        time.sleep(0.3)
        return server.reboot(*PANIC)

    with FragileServer(on_poke(crash)) as server:
        done = run(server, server.console)
    assert (done.code, failures(done), done.results.bench_errors) == (1, [("culprit", CRASH)], []), (
        done.output
    )


def test_a_crash_on_deep_nesting_fails_the_check_that_sent_it(tmp_path):
    with FragileServer(
        lambda server, _, body: server.reboot() if b"[" * 900 in body else None, sessions=0
    ) as server:
        done = run_pytest(tmp_path, server.url, "suites/protocol/server/test_worst_case.py", "-k", "extreme")
    assert failures(done) == [("extreme_message_is_survived[900-levels]", CRASH)], done.output


def test_a_deadlock_loses_checks_until_it_is_accepted_and_then_is_not_provoked(run, tmp_path):
    with FragileServer(on_poke(FragileServer.hang)) as server:
        first = run(server, "--mcp-timeout=0.5")
    assert (failures(first), first.results.bench_errors) == ([("culprit", HANG)], []), first.output
    assert [outcome.case for outcome in first.outcomes("not-run")] == ["after"]
    main(["accept", str(first.folder), str(tmp_path / "device.toml")])
    with FragileServer(on_poke(FragileServer.hang)) as server:
        second = run(server)
    assert (second.code, [outcome.case for outcome in second.outcomes("known")]) == (0, ["culprit"])
    assert not any(b'"name":"poke"' in body for body in server.bodies)


def test_the_fuzzer_names_the_input_of_a_deadlock_and_sends_it_late_and_only_once(tmp_path):
    def react(server, _, body):
        if b'"result"' in body and b'"method"' not in body:
            server.hang()

    profile = tmp_path / "device.toml"
    with FragileServer(react) as server:
        first = run_pytest(tmp_path, server.url, *FUZZ, short_waits(tmp_path), "--mcp-timeout=1")
    [hang] = [outcome for outcome in first.outcomes("failed") if outcome.broke == "fuzz.no-hang"]
    assert (hang.case, first.results.bench_errors) == ("a response to no request", [])
    assert any('"result"' in text for label, text in hang.traffic if label == "input")
    assert next(outcome.data["cases"] for outcome in first.outcomes("not-run")) == 150
    main(["accept", str(first.folder), str(profile)])
    with FragileServer(react) as server:
        second = run_pytest(tmp_path, server.url, *FUZZ, f"--mcp-profile={profile}")
    assert not second.outcomes("not-run"), second.output


@pytest.mark.parametrize("sessions", [4, 16])
def test_a_session_that_newer_ones_pushed_out_is_no_reboot(tmp_path, sessions):
    no_delete = lambda server, verb, _: http(b"", 405) if verb == "DELETE" else None  # noqa: E731
    with FragileServer(no_delete, sessions=sessions) as server:
        done = run_pytest(tmp_path, server.url, *FUZZ, server.console, short_waits(tmp_path))
    assert sum(b'"initialize"' in body for body in server.bodies) > sessions + 10
    [fuzzing] = [outcome for outcome in done.results.outcomes if "reboots" in outcome.data]
    assert (done.broken() & {CRASH, "fuzz.no-crash"}, fuzzing.data["reboots"]) == (set(), 0), done.output


def test_notifications_that_are_never_answered_cost_one_failure_and_one_deadline(run):
    awaited = []

    def react(server, verb, body):
        if verb != "POST" or b'"id"' in body:
            return None
        requests = len(server.bodies)
        time.sleep(1.8)
        awaited.append(len(server.bodies) == requests)
        return server.never()

    with FragileServer(react) as server:
        done = run(server, "--mcp-timeout=2")
    assert failures(done) == [("notifications/initialized", "http.notification-accepted")], done.output
    assert {"before", "culprit", "after"} <= {outcome.case for outcome in done.outcomes("passed")}
    assert sum(awaited) == 1


def test_a_check_that_waits_on_ignored_notifications_shows_one_and_not_its_own_request(tmp_path):
    def react(server, verb, body):
        return server.never() if verb == "POST" and b'"id"' not in body else None

    with FragileServer(react) as server:
        done = run_pytest(
            tmp_path,
            server.url,
            "--mcp-timeout=1",
            short_waits(tmp_path),
            "suites/protocol/server/test_cancellation.py",
        )
    shown = {each.traffic[0][1] for each in done.outcomes("failed")}
    assert shown == {'{"jsonrpc":"2.0","method":"notifications/initialized"}'}, done.output


def test_a_hang_while_another_finding_is_shrunk_is_reported_too(tmp_path):
    seen = []

    def react(server, _, body):
        if b'"ping"' in body and b"a" * 100 in body:
            seen.append(body)
            return server.hang() if len(seen) > 1 else http(b"\xff")
        return None

    with FragileServer(react) as server:
        done = run_pytest(tmp_path, server.url, *FUZZ, "--mcp-timeout=1")
    assert "fuzz.no-hang" in done.broken(), done.output


def test_a_replay_waits_for_a_late_watchdog(tmp_path):
    starve = on_poke(lambda server: later(0.5, lambda: server.print(*WATCHDOG)))
    step = Step(payload=b'{"jsonrpc":"2.0","id":100000,"method":"tools/call","params":{"name":"poke"}}')
    case = save_case(tmp_path, "fuzz.no-crash", "poke", "streamable-http", "2025-11-25", (step,))
    replay = [f"--mcp-fuzz-corpus={case}", "--mcp-fuzz-budget=0", short_waits(tmp_path, 0.5)]
    with FragileServer(starve) as server:
        done = run_pytest(tmp_path, server.url, server.console, FUZZ[0], *replay)
    [failure] = done.outcomes("failed")
    assert ("sensor_loop" in failure.findings[0], "poke" in str(failure.traffic)) == (True, True), done.output


def test_what_most_often_kills_firmware_runs_last(tmp_path):
    files = [f"suites/protocol/server/test_{name}.py" for name in ("malformed", "requests", "tool_list")]
    order = run_pytest(tmp_path, "--collect-only", *files).output
    assert order.rindex("test_tool_list") < min(order.index("test_malformed"), order.index("stray_response"))

"""With only a URL, a hang ends the run. It is laid to its request, and once accepted is not met again."""

import json
import sys
import threading

import pytest

from hil.cli.main import main
from hil.client.transcript import Entry
from hil.data import ROOT
from hil.device.health import CRASH, HANG
from hil.device.late_hangs import answered_just_before
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.runs import run_pytest
from tests.support.suite_index import only

pytestmark = pytest.mark.slow

SERVER = "suites/protocol/server"
CALLS = f"{SERVER}/test_tool_calls.py::test_listed_tools_can_be_called"
SHORT = "--mcp-timeout=0.5"


def after_poke(misbehave):
    return lambda server, _, body: misbehave(server) if b'"name":"poke"' in body else None


def on_text_that_is_not_json(misbehave):
    def react(server, verb, body):
        try:
            json.loads(body if verb == "POST" else "0")
        except (ValueError, RecursionError):
            return misbehave(server)

    return react


def causes(done):
    return [cause.id for cause in done.results.having("failed")]


def run_accept_run(tmp_path, react, first_checks, later_checks):
    with FragileServer(react) as server:
        first = run_pytest(tmp_path / "first", server.url, *first_checks, short_waits(tmp_path), SHORT)
    main(["accept", str(first.folder), str(profile := tmp_path / "device.toml")])
    with FragileServer(react) as server:
        return first, run_pytest(tmp_path / "second", server.url, *later_checks, f"--mcp-profile={profile}")


def test_a_hang_after_the_reply_is_laid_to_the_tool(tmp_path):
    first, second = run_accept_run(tmp_path, after_poke(FragileServer.hang), [CALLS], [CALLS])
    assert causes(first) == [f"{HANG}/on poke"], first.output
    assert (second.code, second.results.outcomes[0].status) == (0, "passed"), second.output
    assert "takes the device down: poke\n" in second.output


def test_a_hang_on_an_odd_call_keeps_the_other_checks_from_that_tool_alone(tmp_path):
    (tmp_path / "device.toml").write_text(
        f'[[known_failures]]\ncause = "{HANG}/on poke"\nreason = "Mine."\nseen_in = ["another_check"]\n'
    )
    with FragileServer(after_poke(FragileServer.hang)) as server:
        done = run_pytest(tmp_path, server.url, CALLS, f"--mcp-profile={tmp_path / 'device.toml'}")
    assert (done.code, any(b'"name":"peek"' in body for body in server.bodies)) == (0, True), done.output


@pytest.mark.parametrize(
    ("misbehave", "cause"),
    [
        (lambda server: server.hang() or server.never(), f"{HANG}/on text that is not JSON"),
        (lambda server: server.__exit__() or b"", f"{CRASH}/not-json"),
    ],
    ids=["a hang", "a crash for good"],
)
def test_what_ends_a_run_is_laid_to_its_input_and_keeps_all_of_that_kind_away(tmp_path, misbehave, cause):
    finder = only("error_for_unreadable_input")
    siblings = [f"{SERVER}/test_malformed.py", "-k", "not_json or parse_error"]
    first, second = run_accept_run(tmp_path, on_text_that_is_not_json(misbehave), finder, siblings)
    assert causes(first) == [cause], first.output
    assert (second.code, len(second.outcomes("known")) > 1) == (0, True), second.output


def test_a_known_hang_on_one_stray_response_keeps_the_others_away(tmp_path):
    def react(server, verb, body):
        return server.hang() or server.never() if verb == "POST" and b'"method"' not in body else None

    checks = only("stray_response_gets_no_response")
    first, second = run_accept_run(tmp_path, react, checks, checks)
    assert causes(first) == [f"{CRASH}/odd-response"], first.output
    assert (second.code, len(second.outcomes("known"))) == (0, 2), second.output


@pytest.mark.parametrize("suite", ["test_mine.py", ROOT / "suites/protocol/fuzz"], ids=["a test", "fuzzing"])
def test_tools_that_hang_while_ping_is_answered_are_one_hang(tmp_path, suite):
    def react(server, _, body):
        is_stuck = any(b'"arguments":"' in each or b'"arguments":[' in each for each in server.bodies)
        return server.never() if is_stuck and b'"tools/call"' in body else None

    (tmp_path / "test_mine.py").write_text(
        "def test_poke(mcp):\n    mcp.call_tool('peek')\n    mcp.call_tool('poke', [1])\n"
    )
    with FragileServer(react) as server:
        done = run_pytest(tmp_path, server.url, suite, short_waits(tmp_path), SHORT, cwd=tmp_path)
    hangs = [cause for cause in done.results.having("failed") if cause.harm == "hang"]
    assert ["no longer a tool call" in cause.findings[0] for cause in hangs] == [True], done.output


def test_a_hang_on_a_call_shows_the_one_that_was_answered_just_before():
    call = '{"method":"tools/call","params":{"name":"%s"}}'
    old, recent, lost = (Entry(at, "sent", call % name) for at, name in [(0, "a"), (4.9, "b"), (5, "c")])
    assert answered_just_before([old, recent, lost], [lost]) == [Entry(4.9, "earlier", recent.text)]
    assert answered_just_before([old, lost], [lost]) == []


@pytest.mark.parametrize(
    ("can_reset", "guilty", "tools"),
    [(False, b"poke", "poke"), (False, b"peek", "poke or peek"), (True, b"poke", "poke")],
)
def test_a_hang_a_while_after_the_reply_names_the_tools_that_it_may_be(tmp_path, can_reset, guilty, tools):
    was_reset = tmp_path / "reset"

    class Resettable(FragileServer):
        def _respond(self, *request):
            if was_reset.exists():
                was_reset.unlink()
                self.reboot()
            return super()._respond(*request)

    (profile := tmp_path / "device.toml").write_text("[limits]\nwatchdog_s = 0.5\nquiet_s = 0.4\n")
    reset = f"--mcp-reset-command='{sys.executable}' -c \"open('{was_reset}', 'w')\""

    def react(server, _, body):
        if b'"name":"%b"' % guilty in body:
            threading.Timer(0.25, server.hang).start()

    with Resettable(react, down_s=0) as server:
        done = run_pytest(
            tmp_path, server.url, CALLS, SHORT, f"--mcp-profile={profile}", *[reset] * can_reset
        )
    assert causes(done) == [f"{HANG}/on {tools}"], done.output
    assert guilty.decode() in done.results.having("failed")[0].exchange[0][1]

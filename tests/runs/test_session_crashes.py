"""Firmware with a careless session table goes down on what the tester sends around every test."""

import pytest

from hil.cli.main import main
from tests.support.fragile_server import PANIC, FragileServer, short_waits
from tests.support.runs import run_pytest
from tests.support.scripted_http import http

pytestmark = pytest.mark.slow

CHECKS = ["suites/protocol/server/test_ping.py", "--mcp-timeout=2"]
CRASH = "The device crashes on one session too many"


def overflowing(room, go_down=FragileServer.reboot, *, frees=True):
    def react(server, verb, body):
        if verb == "DELETE" and not frees:
            return http(b"")
        return go_down(server) if b'"initialize"' in body and len(server.sessions) >= room else None

    return FragileServer(react)


def causes(done):
    return [cause.title for cause in done.results.causes if cause.status == "failed"]


def statuses(done):
    return {outcome.status for outcome in done.results.outcomes if not outcome.rule}


@pytest.mark.parametrize(("room", "has_console"), [(1, False), (4, False), (2, True)])
def test_it_is_one_failure_and_costs_no_check(tmp_path, room, has_console):
    with overflowing(room, lambda server: server.reboot(*PANIC * has_console)) as server:
        done = run_pytest(
            tmp_path, server.url, *[server.console] * has_console, *CHECKS, short_waits(tmp_path)
        )
    assert (done.code, causes(done), statuses(done)) == (1, [CRASH], {"passed"}), done.output


def test_the_run_ends_if_deleting_makes_no_room_and_delete_is_not_blamed(tmp_path):
    with overflowing(1, lambda server: server.reboot(*PANIC), frees=False) as server:
        done = run_pytest(tmp_path, server.url, server.console, "-mconformance", short_waits(tmp_path))
    assert (causes(done), statuses(done)) == ([CRASH], {"not-run"}), done.output
    assert "new sessions keep taking the device down" in done.output


def test_an_accepted_hang_is_not_provoked_again(tmp_path):
    def run():
        with overflowing(4, lambda server: server.hang() or server.never()) as server:
            return run_pytest(tmp_path, server.url, *CHECKS, short_waits(tmp_path))

    assert causes(run()) == ["The device stops answering on one session too many"]
    assert main(["accept", str(tmp_path / "report"), str(tmp_path / "device.toml")]) == 0
    done = run()
    assert (done.code, statuses(done)) == (0, {"passed"}), done.output


class TrustingServer(FragileServer):
    """It uses the result of looking up a session, unchecked."""

    verbs = ("POST", "GET", "DELETE")

    def _respond(self, verb, body, session):
        is_unknown = session and session not in self.sessions and verb in self.verbs
        return self.reboot() if is_unknown else super()._respond(verb, body, session)


def test_a_crash_on_an_unknown_session_is_one_failure(tmp_path):
    own_check = "suites/transports/streamable_http/test_sessions.py::test_deleted_session_gets_404"
    with TrustingServer() as server:
        done = run_pytest(tmp_path, server.url, *CHECKS, own_check, short_waits(tmp_path))
    assert causes(done) == ["The device crashes on a request in an unknown session"], done.output
    assert (server.reboots, len(done.outcomes("not-run"))) == (2, 1)


def test_no_session_is_deleted_twice_or_after_a_restart(tmp_path):
    def react(server, _, body):
        return server.reboot() if b'"poke"' in body else None

    checks = [
        "suites/transports/streamable_http/test_sessions.py",
        "suites/protocol/server/test_tool_calls.py",
    ]
    with TrustingServer(react) as server:
        server.verbs = ("DELETE",)
        done = run_pytest(
            tmp_path, server.url, *checks, "-kdelete_succeeds or can_be_called", short_waits(tmp_path)
        )
    assert (causes(done), statuses(done)) == (["The device crashes on poke"], {"passed"}), done.output

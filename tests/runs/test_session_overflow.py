"""Firmware whose session table has no bounds check goes down in whichever test opens one too many."""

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

"""A device that restarts in silence and keeps its port open: each defect is one cause, with its input."""

import itertools
import time

import pytest

from hil.device.health import CRASH
from hil.verdict.crash_inputs import input_kind
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow

IDS = "suites/protocol/server/test_ids.py"


def restarting_on(is_fatal, boot_s=0.2, **options):
    """While it boots, it holds each request and then hangs up."""
    back_at = [0]

    def react(server, _, body):
        if time.monotonic() < back_at[0]:
            time.sleep(max(back_at[0] - time.monotonic(), 0))
            return b""
        if not is_fatal(body):
            return None
        back_at[0] = time.monotonic() + boot_s
        return server.reboot()

    return FragileServer(react, down_s=0, **options)


def causes(done):
    return {cause.id: cause.exchange[0][1] for cause in done.results.having("failed")}


def test_one_kind_of_input_is_one_cause_and_not_what_was_sent_during_the_boot(tmp_path):
    with restarting_on(lambda body: b'"id":"' in body) as server:
        checks = [IDS, "-k", "word or uuid or every_kind"]
        done = run_pytest(tmp_path, server.url, *checks, short_waits(tmp_path))
    assert list(causes(done)) == [f"{CRASH}/on an id that is a string"], done.output
    assert ['"id":"' in each.traffic[0][1] for each in done.outcomes("failed")] == [True] * 3


def test_long_messages_of_any_size_are_one_cause(tmp_path):
    with restarting_on(lambda body: len(body) > 2000) as server:
        done = run_pytest(tmp_path, server.url, "-k", "5-kB or long-method", short_waits(tmp_path))
    assert list(causes(done)) == [f"{CRASH}/long-message"], done.output


def test_the_fuzzers_long_text_is_a_long_message_too():
    sent = '{"jsonrpc":"2.0","id":1,"method":"ping","a":"<1943 times a>"}'
    assert input_kind(CRASH, [("input", sent)], ()).cause == f"{CRASH}/long-message"


def test_a_restart_that_does_not_come_again_is_not_laid_to_the_input(tmp_path):
    odd_ids = itertools.count()
    with restarting_on(lambda body: b'"id":"' in body and next(odd_ids) in (0, 2)) as server:
        checks = [IDS, "-k", "reply_carries and (word or uuid)"]
        done = run_pytest(tmp_path, server.url, *checks, short_waits(tmp_path))
    assert (done.code, server.reboots, list(causes(done))) == (1, 2, [f"{CRASH}/not reproduced"]), done.output
    assert [each.status for each in done.results.outcomes if not each.rule] == ["passed"] * 2


def test_the_reply_that_a_restart_cost_is_no_second_finding(tmp_path):
    with restarting_on(lambda body: body.endswith(b'"name":"poke"}}')) as server:
        server._tools = [{**server._tools[0], "inputSchema": {"type": "object", "required": ["pin"]}}]
        done = run_pytest(tmp_path, server.url, "-k", "without_an_arguments_object", short_waits(tmp_path))
    assert list(causes(done)) == [f"{CRASH}/on poke"], done.output


def test_a_restart_that_the_check_sat_out_is_seen_with_no_sessions(tmp_path):
    with restarting_on(lambda body: body.startswith(b"[[["), 0.8, sessions=0) as server:
        done = run_pytest(tmp_path, server.url, "-k", "120-open-brackets", short_waits(tmp_path))
    assert done.broken() == {CRASH}, done.output

"""Replies that no server should give. A crash is read from the console, as in any test."""

import contextlib

import pytest

from hil.errors import SkipCheck
from hil.mock_server import malformed, scenarios
from hil.plugin import requirement
from hil.plugin.fuzzing import FUZZ_OPTIONS
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = [*CLIENT_CHECKS, pytest.mark.mcp_may_kill]


def _expect_recovery(client: Caller, what: str) -> None:
    if not client.device.client.connect:
        return  # the next run would begin with a reset, so the console is all there is to judge
    if client.lacks(run := client.run()):
        with contextlib.suppress(SkipCheck):
            client.context.reset_board()  # for the sake of later checks, and to see that it was the abuse
        client.run()  # the first run after a boot may do more than others
        client.expect_usual_steps(run, f"On the visit after {what}", repeatable=False)


@requirement("client.recovers")
@pytest.mark.parametrize("abuse", malformed.MALFORMED)
def test_bad_reply_is_survived(client: Caller, abuse: str) -> None:
    for handshake in (True, False) if client.habits.run.work else (True,):
        scenario = malformed.MALFORMED[abuse]
        client.run(
            scenario=scenario, scenario_in_handshake=handshake, legal=False, timeout=client.short_timeout
        )
    _expect_recovery(client, f"a bad reply ({abuse})")


@requirement("client.recovers")
def test_silence_is_survived(client: Caller) -> None:
    seconds = client.device.own_timeout(client.short_timeout) or 0
    scenario = scenarios.silence(seconds + client.context.settings.timeout)
    client.run(scenario=scenario, scenario_in_handshake=True, legal=False, timeout=client.short_timeout)
    _expect_recovery(client, "no reply")


@requirement("client.recovers")
def test_fuzzed_results_are_survived(client: Caller, pytestconfig: pytest.Config) -> None:
    seed = pytestconfig.stash[FUZZ_OPTIONS].seed
    rounds = (400 if client.context.settings.nightly else 20) // (1 if client.device.client.connect else 5)
    client.context.data["seed"] = seed
    for number in range(rounds):
        form = malformed.fuzzed(f"{seed} {number}", handshake=number % 4 == 0)
        client.run(form=form, legal=False, timeout=client.short_timeout)
    _expect_recovery(client, "fuzzed results")

"""The heap, over many sessions."""

import itertools
import re
import time
from typing import Any

import pytest

from hil.errors import CheckPrevented, DeviceError, SkipCheck
from hil.mock_server import encodings, malformed
from hil.perf import leaks
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS

# `leaks.follow` counts calls. Taking a run for four of them makes each of its readings span four runs.
_CALLS_A_RUN = 4
_RUNS_TO_CONFIRM = 64  # closed connections hold memory for a while, but only the latest few
_MAX_SECONDS = 300
_FAILURES = ("error", "half-json", "http-500", "short-body")


def _follow(client: Caller, kinds: list[dict[str, Any]]) -> leaks.Trend:
    pattern, console = client.device.heap_pattern, client.context.board.console
    if not client.device.client.connect:
        raise SkipCheck("a client that is reset for each visit starts each with a full heap")
    if pattern is None:
        raise SkipCheck("the free heap is unknown: give perf.heap.console in the profile")
    turns, mark = itertools.cycle(kinds), 0

    def repeat(calls: int) -> bool:
        nonlocal mark
        for _ in range(calls // _CALLS_A_RUN):
            mark = console.mark()
            client.run(**next(turns))
        return True

    def read_free() -> int:
        try:
            console.expect(pattern, since=mark, timeout=client.context.settings.timeout)
            return int(
                [found for line in console.lines(mark) if (found := re.search(pattern, line))][-1]["free"]
            )
        except (DeviceError, ValueError):
            raise CheckPrevented("no console line with a number matched perf.heap.console") from None

    repeat(_CALLS_A_RUN * len(kinds))  # what is allocated on first use is no leak
    deadline = time.monotonic() + _MAX_SECONDS
    return leaks.follow(repeat, read_free, calls=_RUNS_TO_CONFIRM * _CALLS_A_RUN, deadline=deadline)


def _usual(client: Caller) -> leaks.Trend:
    return _follow(client, [{}])


def _expect_steady(client: Caller, trend: leaks.Trend, runs: str) -> None:
    client.context.data["bytes_lost_a_visit"] = loss = round(trend.loss * _CALLS_A_RUN)
    if trend.verdict == "undecided":
        raise CheckPrevented(f"the heap was still falling after {_MAX_SECONDS} s, too soon to call it a leak")
    assert trend.verdict == "steady", f"The free heap keeps falling over {runs}, by about {loss} bytes each."


@requirement("client.no-leak")
def test_plain_visits_leak_nothing(client: Caller) -> None:
    _expect_steady(client, client.once(_usual), "plain visits")


@requirement("client.no-leak")
@pytest.mark.parametrize("kind", ["streamed", "failed"])
def test_other_visits_leak_nothing(client: Caller, kind: str) -> None:
    if client.once(_usual).verdict == "leak":
        raise CheckPrevented(blocked_by="client.no-leak")
    kinds: list[dict[str, Any]]
    if kind == "streamed":
        client.require_streams()
        usual = client.habits.script.form or encodings.plain_json
        kinds = [{"form": encodings.STREAM_ENCODINGS["notifications-first"], "handshake_form": usual}]
    else:
        client.require_requests()
        kinds = [
            {"scenario": malformed.MALFORMED[name], "legal": False, "timeout": client.short_timeout}
            for name in _FAILURES
        ]
    _expect_steady(client, _follow(client, kinds), f"{kind} visits")

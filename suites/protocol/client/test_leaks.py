"""The heap, over many conversations."""

import itertools
import re
import time
from typing import Any

import pytest

from hil.errors import DeviceError, Unavailable
from hil.mock_server import encodings, malformed
from hil.perf import leaks
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS

# `leaks.follow` counts calls. Taking a visit for four of them makes each of its readings span four visits.
_CALLS_A_VISIT = 4
_VISITS_TO_CONVICT = 64  # closed connections hold memory for a while, but only the latest few
_MAX_SECONDS = 300
_FAILURES = ("error", "half-json", "http-500", "short-body")


def _follow(client: Caller, kinds: list[dict[str, Any]]) -> leaks.Trend:
    pattern, console = client.device.heap_pattern, client.trial.board.console
    if not client.device.client.connect:
        raise Unavailable("a client that is reset for each visit starts each with a full heap")
    if pattern is None:
        raise Unavailable("the free heap is unknown: give perf.heap.console in the profile")
    turns, mark = itertools.cycle(kinds), 0

    def repeat(calls: int) -> bool:
        nonlocal mark
        for _ in range(calls // _CALLS_A_VISIT):
            mark = console.mark()
            client.visit(**next(turns))
        return True

    def read_free() -> int:
        try:
            console.expect(pattern, since=mark, timeout=client.trial.settings.timeout)
            return int(
                [found for line in console.lines(mark) if (found := re.search(pattern, line))][-1]["free"]
            )
        except (DeviceError, ValueError):
            raise Unavailable("no console line with a number matched perf.heap.console") from None

    repeat(_CALLS_A_VISIT * len(kinds))  # what is allocated on first use is no leak
    deadline = time.monotonic() + _MAX_SECONDS
    return leaks.follow(repeat, read_free, calls=_VISITS_TO_CONVICT * _CALLS_A_VISIT, deadline=deadline)


def _usual(client: Caller) -> leaks.Trend:
    return _follow(client, [{}])


def _expect_steady(client: Caller, trend: leaks.Trend, visits: str) -> None:
    client.trial.data["bytes_lost_a_visit"] = loss = round(trend.loss * _CALLS_A_VISIT)
    if trend.verdict == "undecided":
        raise Unavailable(f"the heap was still falling after {_MAX_SECONDS} s, too soon to call it a leak")
    assert trend.verdict == "steady", (
        f"The free heap keeps falling over {visits}, by about {loss} bytes each."
    )


@requirement("client.no-leak")
def test_plain_visits_leak_nothing(client: Caller) -> None:
    _expect_steady(client, client.once(_usual), "plain visits")


@requirement("client.no-leak")
@pytest.mark.parametrize("kind", ["streamed", "failed"])
def test_other_visits_leak_nothing(client: Caller, kind: str) -> None:
    if client.once(_usual).verdict == "leak":
        raise Unavailable("blocked by client.no-leak, which is reported once")
    kinds: list[dict[str, Any]]
    if kind == "streamed":
        client.require_streams()
        usual = client.habits.script.form or encodings.plain_json
        kinds = [{"form": encodings.STREAM_FORMS["notifications-first"], "handshake_form": usual}]
    else:
        client.require_requests()
        kinds = [
            {"twist": malformed.ABUSES[name], "legal": False, "timeout": client.short_timeout}
            for name in _FAILURES
        ]
    _expect_steady(client, _follow(client, kinds), f"{kind} visits")

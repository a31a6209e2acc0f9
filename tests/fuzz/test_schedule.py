"""Which cases may be in flight together."""

import threading

import pytest

from hil.fuzz.demands import Call, Limits, call_of, demand_of
from hil.fuzz.schedule import Schedule, Turn, longest_first
from hil.fuzz.steps import SIDE, STRANGER, Step
from hil.fuzz.surface import Surface, Tool
from tests.fuzz.planted import ask, call

READ_ONLY = {"annotations": {"readOnlyHint": True}}
SURFACE = Surface("2025-11-25", tools=[Tool("write", {}, {}), Tool("read", READ_ONLY, {})])
PINGS = [(ask("ping"),)] * 6
WRITES = [(call("write", value=number),) for number in range(6)]


def first_started(cases, limits, count):
    jobs = longest_first((case, demand_of(case, SURFACE, limits)) for case in cases)
    schedule = Schedule(jobs, limits)
    with schedule.lock:
        return [schedule.next()[0] for _ in range(count)]


def test_one_socket_is_for_writes_and_another_only_if_each_needs_a_connection():
    assert first_started(PINGS + WRITES, Limits(4), 4) == WRITES[:1] + PINGS[:3]
    assert first_started(PINGS + WRITES, Limits(4, keeps_alive=False), 4) == WRITES[:2] + PINGS[:2]


def test_a_case_for_several_sockets_starts_before_they_are_all_taken():
    burst, streams = (ask("ping", repeat=9),), (Step("listen", client=SIDE),) * 2
    assert first_started([burst] * 4 + [streams], Limits(4, 6), 2) == [streams, burst]


def test_the_next_write_stands_by_while_one_is_sent_that_will_be_refused():
    cut = (Step(payload=call("write").payload[:-1]),)
    assert first_started([cut, *PINGS, *WRITES], Limits(4), 4) == [cut, WRITES[0], *PINGS[:2]]


def test_requests_with_an_id_of_their_own_take_turns_and_responses_do_not():
    request, response = ((Step(payload=b'{"id":1,%b}' % rest),) for rest in (b'"method":"a"', b'"result":7'))
    assert first_started([request, request, response, response], Limits(4), 3) == [
        request,
        response,
        response,
    ]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (b'{"name":7}', Call.NONE),
        (b'{"name":"read"', Call.READ),
        (b'{"name":"read","NAME":"Write"}', Call.WRITE),
        (b'{"name":"read","name":"\\u0077rite"}', Call.WRITE),
        (b'["write"]', Call.WRITE),
    ],
)
def test_an_unclear_call_counts_as_one_of_each_tool_that_it_names(params, expected):
    assert call_of(Step(payload=b'{"method":"tools/call","params":%b}' % params), SURFACE) is expected


def test_without_session_ids_no_handshake_comes_between_the_steps_of_a_subscriber():
    story = (ask("resources/subscribe", client=SIDE), ask("resources/unsubscribe", client=SIDE))
    cases = [story, greeting := (ask("initialize", client=STRANGER),), *PINGS]
    assert greeting in first_started(cases, Limits(4, 6), 4)
    assert greeting not in first_started(cases, Limits(4, 6, shares_state=True), 4)


def test_a_write_connects_while_it_waits_for_its_turn():
    schedule, connected = Schedule([], Limits(4, keeps_alive=False)), threading.Event()
    schedule.take_turn(first := Turn(Call.READ), lambda: None)
    second = threading.Thread(target=schedule.take_turn, args=(Turn(Call.WRITE), connected.set), daemon=True)
    second.start()
    assert connected.wait(30)
    second.join(0.05)
    assert second.is_alive()
    schedule.end_turn(first)
    second.join(30)
    assert not second.is_alive()


def test_a_case_that_has_started_still_gets_its_turn_when_no_more_start():
    schedule = Schedule([(case, demand_of(case, SURFACE, Limits(4))) for case in WRITES], Limits(4))
    with schedule.lock:
        assert schedule.next()[0] == WRITES[0]
        schedule.start_no_more()
        assert schedule.next() is None
    schedule.take_turn(Turn(Call.WRITE), lambda: None)  # after `stop`, it would raise

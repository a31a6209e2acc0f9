"""What a finding shows of a long case. Its cause is recognised from that."""

from unittest.mock import Mock

from hil.fuzz.investigator import Finding
from hil.fuzz.steps import Step
from hil.fuzz.target import HANG, Symptom
from hil.fuzz.traits import Cause
from hil.fuzz_runner.outcomes import outcome_of, shown_reply, shown_steps


def test_a_long_case_keeps_its_odd_answer():
    answer, pings = Step("answer", b'{"result":null}'), [Step("send", b"%d" % n) for n in range(20)]
    assert shown_steps((pings[0], answer, *pings)) == (answer, *pings[-12:])


def test_a_reply_is_shown_with_the_id_of_the_input_only_if_it_had_that():
    sent = ("sent", '{"id":104711}')
    assert shown_reply([sent, ("received", '{"id": 104711}')]) == [("received", '{"id": 100000}')]
    assert shown_reply([sent, ("received", '{"id":104710}')]) == [("received", '{"id":104710}')]


def test_a_last_hang_is_not_laid_to_a_request_that_has_always_been_answered():
    ping, call = b'{"method":"ping"}', b'{"method":"tools/call","params":{"name":"led"}}'
    context = Mock(**{"device.requests.between.return_value": [Mock(payload=call), Mock(payload=ping)]})
    finding = Finding(Symptom(HANG, "It stopped."), Cause("ping", {}), (Step("send", ping, 1),), True)
    outcome = outcome_of(finding, context, Mock(idle=ping), None, [])
    assert (outcome.case, outcome.traffic) == ("not reproduced", [("last sent", call.decode())])

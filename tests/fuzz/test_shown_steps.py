"""What a finding shows of a long case. Its cause is recognised from that."""

from hil.fuzz.steps import Step
from hil.fuzz_runner.outcomes import shown_reply, shown_steps


def test_a_long_case_keeps_its_odd_answer():
    answer, pings = Step("answer", b'{"result":null}'), [Step("send", b"%d" % n) for n in range(20)]
    assert shown_steps((pings[0], answer, *pings)) == (answer, *pings[-12:])


def test_a_reply_is_shown_with_the_id_of_the_input_only_if_it_had_that():
    sent = ("sent", '{"id":104711}')
    assert shown_reply([sent, ("received", '{"id": 104711}')]) == [("received", '{"id": 100000}')]
    assert shown_reply([sent, ("received", '{"id":104710}')]) == [("received", '{"id":104710}')]

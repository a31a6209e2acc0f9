"""The time left of a fuzz run."""

import pytest

from hil.fuzz.budget import Budget
from hil.fuzz.pace import Pace
from hil.fuzz.steps import Step

SHORT, LONG = (Step(),), (Step(repeat=101),)


def test_a_long_case_that_goes_first_does_not_make_the_rest_look_long():
    pace = Pace(Budget(cases=200))
    for case in [LONG, *[SHORT] * 99]:
        pace.drawn(case)
    pace.sent([LONG], 1.01)
    assert pace.seconds_left(since_the_start=60) == pytest.approx(2.99)


def test_a_budget_of_time_counts_down():
    assert [Pace(Budget(seconds=90)).seconds_left(since) for since in (30, 100)] == [60, 0]

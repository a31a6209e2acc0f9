"""How long the rest of a budget will take."""

from collections.abc import Sequence

from hil.fuzz.budget import Budget
from hil.fuzz.steps import Case, requests_in


class Pace:
    """It counts requests, as the longest cases are sent first. Time spent on a finding is no part of it."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._cases_drawn = self._requests_drawn = self._requests_sent = 0
        self._seconds = 0.0

    def drawn(self, case: Case) -> None:
        self._cases_drawn += 1
        self._requests_drawn += requests_in(case)

    def sent(self, cases: Sequence[Case], seconds: float) -> None:
        self._requests_sent += sum(map(requests_in, cases))
        self._seconds += seconds

    def seconds_left(self, since_the_start: float) -> float:
        if self._budget.cases is None:
            return max((self._budget.seconds or 0) - since_the_start, 0)
        whole = self._budget.cases * self._requests_drawn / max(self._cases_drawn, 1)
        return max(whole - self._requests_sent, 0) * self._seconds / max(self._requests_sent, 1)

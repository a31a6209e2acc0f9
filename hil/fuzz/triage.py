"""From a symptom to a finding: does it happen again after a reset, and what is the least that causes it?"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hil.fuzz.budget import Budget
from hil.fuzz.driver import Driver
from hil.fuzz.shrink import Shrinker, Spent, least
from hil.fuzz.steps import Case, Step, requests_in
from hil.fuzz.target import Symptom

_MAX_ATTEMPTS = 1500
_SHORTEST_PATIENCE_S = 0.4
_WAITS = 10
_FURTHER = 8


@dataclass
class Reproduction:
    """A case that brings a symptom back."""

    case: Case
    symptom: Symptom
    original: Case  # as it was generated
    delayed: bool = False  # the steps after its first only give the damage time to show


class Triage:
    """Reproduces a symptom, and shrinks its case."""

    def __init__(
        self,
        driver: Driver,
        budget: Budget,
        symptom: Symptom,
        avoid: Callable[[Case], bool],
        round_trip: float,
    ) -> None:
        """`avoid` tells cases that fail for a cause that is already known."""
        self.best: Reproduction | None = None  # what there is, should the device be lost midway
        self.worse: Reproduction | None = None  # a crash or hang that one of the attempts ran into
        self._driver, self._avoid, self._round_trip = driver, avoid, round_trip
        self._symptom = self._latest = symptom
        self._last_reboot = min(driver.reboots + budget.reboots_per_finding, budget.reboots)
        self._deadline = time.monotonic() + budget.seconds_for_a_finding(round_trip)
        self._attempts = 0

    def reproduce(self, history: Sequence[Case]) -> Reproduction | None:
        """`history` is what was sent since the last restart. The symptom showed in its last case."""
        if self.best or self.repeat(history[-1]):
            return self.best
        if self._symptom.is_fatal or (self._symptom.certain and self._driver.target.can_reset):
            with contextlib.suppress(Spent):
                self._search(history)
                if self.best is None:  # requests that no case holds, such as handshakes, may have let it show
                    self._search([*history, (Step("send", self._driver.surface.idle, repeat=_FURTHER),)])
        return self.best

    def repeat(self, case: Case) -> bool:
        """Whether this case alone brings the symptom back at once."""
        if shows := self._shows(case, afresh=True):
            self.best = Reproduction(case, self._latest, case)
        return shows

    def shrink(self, found: Reproduction) -> None:
        symptom = found.symptom
        patience = (
            _SHORTEST_PATIENCE_S + 20 * self._round_trip + (0 if symptom.timed_out else 2 * symptom.seconds)
        )
        # Without a reset between attempts, the damage from one could be laid to the next.
        afresh = found.delayed or len(found.case) > len(found.original)

        def fails(case: Case) -> bool:
            self._spend()
            return self._driver.allows(case) and not self._avoid(case) and self._shows(case, afresh=afresh)

        shrinker = Shrinker(found.case, fails, self._driver.surface.idle)
        with self._driver.hurried(patience):
            shrinker.run()
        smaller = shrinker.trail[:0:-1]
        for case in [smaller[back] for back in (0, 1, 3, 7) if back < len(smaller)]:
            if self._shows(case, afresh=True):
                found.case, found.symptom = case, self._latest
                return

    def _search(self, history: Sequence[Case]) -> None:
        """Finds the latest case from which on the history still shows the symptom."""

        def last(count: int) -> bool:
            if count < 2:
                return False
            self._spend()
            steps = tuple(step for case in history[-count:] for step in case)
            if shows := self._shows_late(steps):
                self.best = Reproduction(steps, self._latest, history[-count], delayed=True)
            return shows

        if least(len(history) + 1, last) > len(history) or self.best is None:
            return
        culprit, idle = self.best.original, self._driver.surface.idle
        requests = requests_in(self.best.case)
        for rest in ((Step("send", idle, repeat=2 * requests),), history[-1], (Step("wait", repeat=_WAITS),)):
            self._spend()
            if self._shows_late((*culprit, *rest)):
                self.best = Reproduction((*culprit, *rest), self._latest, culprit, delayed=True)
                return

    def _shows_late(self, case: Case) -> bool:
        """With no reset, the first crash may have been left pending by an earlier attempt."""
        tries = 1 if self._driver.target.can_reset else 2
        return all(self._shows(case, afresh=True) for _ in range(tries))

    def _shows(self, case: Case, *, afresh: bool) -> bool:
        if afresh:
            self._driver.restart()
        symptom = self._driver.run(case, settle=True)
        if symptom and symptom.is_fatal and not self._symptom.is_fatal:
            self.worse = Reproduction(case, symptom, case)
        if symptom is None or not symptom.is_like(self._symptom):
            return False
        self._latest = symptom
        return True

    def _spend(self) -> None:
        self._attempts += 1
        out_of_time = time.monotonic() > self._deadline
        if out_of_time or self._attempts > _MAX_ATTEMPTS or self._driver.reboots >= self._last_reboot:
            raise Spent

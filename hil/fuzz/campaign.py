"""One run of the fuzzer on one transport: saved cases, plain messages, then generated cases."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from hil.fuzz.budget import Budget
from hil.fuzz.driver import Driver
from hil.fuzz.investigator import NOT_REPRODUCED, Finding, Investigator
from hil.fuzz.leaks import Interrupted
from hil.fuzz.overlap_triage import send_together
from hil.fuzz.sender import IN_FLIGHT, OVERLAP, Sender
from hil.fuzz.shrink import Spent
from hil.fuzz.steps import Case, Step
from hil.fuzz.target import LaneMaker
from hil.fuzz.traits import HAZARDS, Cause

NOT_ALLOWED = "saved cases that need a tool that is not allowed"
_UNNAMED = (NOT_REPRODUCED, OVERLAP, IN_FLIGHT)
_MAX_PUT_OFF = 1000
_NEAR_S = 0.02  # if a case takes less, overlap saves too little to be worth any doubt about a hang
_TIMED_CASES = 12
_HAZARDS_ALONE = 25  # of each kind, where there is no reset
_MAX_SKIPS_IN_A_ROW = 20_000


class Campaign:
    """Decides which cases are sent, and in what order."""

    def __init__(
        self,
        driver: Driver,
        lanes: LaneMaker,
        budget: Budget,
        progress: Callable[[str], None],
        unwanted: Collection[str],
    ) -> None:
        """`unwanted` names the causes that must not be provoked."""
        self.investigator = Investigator(driver, budget, progress, unwanted)
        self._sender = Sender(driver, self.investigator, lanes, budget, progress)
        self._driver, self._budget, self._unwanted = driver, budget, unwanted
        self._put_off: list[tuple[int, Case]] = []
        self._hazards: Counter[str] = Counter()

    def learn(self) -> None:
        """What goes wrong with the plainest messages, short of a crash, is no matter of odd input."""
        driver = self._driver
        driver.learning = True
        for message in (
            driver.surface.idle,
            driver.surface.idle.replace(b'"method":"', b'"method":"mcp-hil/'),
        ):
            if driver.allows(plain := (Step("send", message),)):
                self.investigator.send(plain)
        driver.learning = False

    def replay(self, cause: str, case: Case) -> None:
        """A saved case is small already, and keeps its name."""
        if not all(map(self._driver.screen.is_safe, case)):
            self.investigator.tally[NOT_ALLOWED] += 1
            return
        # A mere replay goes on, so that the client's refusal to send it keeps the run from being green.
        if cause in self._unwanted or not (self._driver.allows(case) or self._budget.cases == 0):
            self.investigator.tally["saved cases of a known crash or hang"] += 1
            return
        self.investigator.tally["saved cases"] += 1
        self.investigator.leaks.start_clock()
        try:
            if cause == OVERLAP and (overlap := self._sender.overlap or self._sender.new_overlap()):
                symptom = next(iter(send_together(overlap, case, self._driver.target.timeout)), None)
            else:
                symptom = self._driver.run(case, settle=True) or self.investigator.leaks.confirm(case)
        except Spent:
            symptom = None
        except Interrupted as interrupted:
            symptom = interrupted.symptom
        if symptom is not None:
            traits = self.investigator.describer.cause(case, case).traits if cause not in _UNNAMED else {}
            self.investigator.add(
                Finding(symptom, Cause(symptom.cause or cause, traits), case, confirmed=True), case
            )
            self._driver.restart()

    def explore(self, cases: Iterable[Case], *, alone: bool = False) -> None:
        """With `alone`, no cases overlap."""
        driver, skipped = self._driver, 0
        driver.learning = True
        for template in driver.surface.templates:
            if (
                template.tool
                and driver.allows(plain := (template.step(),))
                and not self.investigator.is_avoided(plain)
            ):
                self.investigator.send(plain)
        driver.learning = False
        overlaps_last = not driver.target.can_reset and self._is_near()
        self._sender.overlap = None if alone or overlaps_last else self._sender.new_overlap()
        self.investigator.leaks.has_fallen()
        for case in cases:
            if self._is_spent():
                self._sender.flush()  # which gives back to the budget what it skips
            if self._is_spent() or skipped > _MAX_SKIPS_IN_A_ROW or self.investigator.must_stop():
                break
            skipped += 1
            if not driver.allows(case):
                self.investigator.tally["held back"] += 1
            elif self.investigator.is_skipped(case):
                self.investigator.tally["skipped"] += 1
            else:
                skipped = 0
                self.investigator.tally["cases"] += 1
                self._send_in_turn(case)
        self._sender.flush()
        self._send_put_off()
        if self.investigator.since_heap:
            self.investigator.check_heap()
        if overlaps_last and not (alone or self.investigator.cut_short):
            self._sender.overlap_what_went_well()
        self._sender.overlap_reads_with_themselves()
        self.investigator.send((Step("send", driver.surface.idle),))

    def _is_near(self) -> bool:
        """By the quickest of several cases, as a busy computer delays most."""
        for _ in range(_TIMED_CASES):
            if min(filter(None, self.investigator.round_trips), default=0) < _NEAR_S:
                return True
            if self.investigator.send((Step("send", self._driver.surface.idle),)):
                break
        return False

    def _is_spent(self) -> bool:
        return self._budget.is_spent(self.investigator.tally["cases"], self.investigator.seconds)

    def _send_in_turn(self, case: Case) -> None:
        """With no reset, a hang ends the run, so what is most likely to cause one comes last."""
        if self._driver.target.can_reset or (hazard := self.investigator.describer.hazard(case)) is None:
            self._sender.add(case)
            return
        self._put_off.append((HAZARDS.index(hazard), case))
        if len(self._put_off) >= _MAX_PUT_OFF:
            self._send_put_off()

    def _send_put_off(self) -> None:
        cases, self._put_off = sorted(self._put_off, key=lambda each: each[0]), []
        for hazard, group in itertools.groupby(cases, key=lambda each: HAZARDS[each[0]]):
            self._sender.flush()
            for _, case in group:
                self._hazards[hazard] += 1
                if self._hazards[hazard] <= _HAZARDS_ALONE:
                    self._sender.send_alone(case)
                else:
                    self._sender.add(case)
        self._sender.flush()

"""Sends cases in blocks: together where they can overlap, and alone where one did not go well."""

import time
from collections.abc import Callable

from hil.fuzz.budget import Budget
from hil.fuzz.demands import Limits
from hil.fuzz.driver import Driver
from hil.fuzz.investigator import LAST_CASES, Finding, Investigator
from hil.fuzz.overlap import Batch, Overlap
from hil.fuzz.overlap_triage import reproduce_together
from hil.fuzz.steps import Case, Step
from hil.fuzz.target import MALFORMED, LaneMaker, Symptom
from hil.fuzz.traits import Cause

OVERLAP = "requests that overlap"
IN_FLIGHT = "one of several requests in flight"
_HEAP_EVERY = 150  # cases
_PROGRESS_S = 15.0
_ALONE_NEXT_TIME = " Restart it and run again: cases are then sent one at a time, which finds the input."


class Sender:
    """Until it is given an `overlap`, it sends each case at once, and alone."""

    def __init__(
        self,
        driver: Driver,
        investigator: Investigator,
        lanes: LaneMaker,
        budget: Budget,
        progress: Callable[[str], None],
    ) -> None:
        self.overlap: Overlap | None = None
        self._driver, self._investigator, self._lanes = driver, investigator, lanes
        self._budget, self._progress = budget, progress
        self._block: list[Case] = []  # the cases up to the next look at the heap
        self._sent = 0
        self._reported = time.monotonic()

    def new_overlap(self) -> Overlap | None:
        driver = self._driver
        idle = (Step("send", driver.surface.idle),)
        driver.revive()
        driver.clients.close_all()
        limits = self._lanes.limits()
        if symptom := driver.examine():
            history, again = [*driver.history, idle], None
            try:  # the trial may be to blame, or what was sent before it
                driver.restart()
                self._lanes.limits()
                again = driver.examine()
            finally:
                if again or driver.target.is_gone:
                    self._investigator.add(Finding(symptom, Cause(OVERLAP, {}), idle, confirmed=False), idle)
            if again is None:
                self._investigator.investigate(symptom, history)
            return None
        self._investigator.tally["in flight"] = limits.sockets
        return Overlap(driver, self._lanes, limits) if limits.sockets > 1 else None

    def overlap_what_went_well(self) -> None:
        """After cases that were sent alone, to find what only overlap does."""
        latest = [case for case in self._driver.history if not self._investigator.describer.hazard(case)][
            -_HEAP_EVERY:
        ]
        if not any(finding.cause.label == OVERLAP for finding in self._investigator.findings):
            self.overlap = self.new_overlap()
        if self.overlap:
            cases = [
                case
                for case in latest
                if self.overlap.takes(case) and not self._investigator.is_skipped(case)
            ]
            self._follow_up(self.overlap.run(cases, self._investigator.slow_s), went_well_alone=True)

    def add(self, case: Case) -> None:
        self._block.append(case)
        if self.overlap is None or len(self._block) + len(self._investigator.since_heap) >= _HEAP_EVERY:
            self.flush()

    def flush(self) -> None:
        """First those that can overlap, then the others."""
        cases, self._block = self._block, []
        while (overlap := self.overlap) and not self._investigator.must_stop():
            together = [
                case for case in cases if overlap.takes(case) and not self._investigator.is_skipped(case)
            ]
            if len(together) < 2 or not (batch := overlap.run(together, self._investigator.slow_s)).started:
                break
            started = set(batch.started)
            cases = [case for case in cases if case not in started]
            self._investigator.since_heap += batch.started
            self._follow_up(batch)
            self._show_progress(len(batch.started))
        for case in cases:
            self.send_alone(case)
        if len(self._investigator.since_heap) >= _HEAP_EVERY:
            self._investigator.check_heap()

    def send_alone(self, case: Case) -> None:
        if self._investigator.must_stop() or self._investigator.is_skipped(case):
            self._investigator.tally.update({"cases": -1, "skipped": 1})
            return
        self._investigator.send(case)
        self._investigator.since_heap.append(case)
        self._show_progress(1)

    def _follow_up(self, batch: Batch, *, went_well_alone: bool = False) -> None:
        """Sends alone whatever did not go well, so that every finding is blamed and shrunk as ever."""
        driver, overlap = self._driver, self.overlap
        assert overlap is not None
        if batch.fatal:
            self._trace_fatal(batch, batch.fatal, went_well_alone=went_well_alone)
        for case, symptom in batch.symptoms:
            if (
                self._investigator.count_as_known(symptom, case)
                or self._investigator.is_avoided(case)
                or self._investigator.must_stop()
            ):
                continue
            is_unseen = (
                not self._investigator.send(case) and symptom.requirement == MALFORMED and not batch.fatal
            )
            at = batch.started.index(case)
            near = batch.started[max(at - LAST_CASES, 0) : at + LAST_CASES]
            if is_unseen and not self._blame_overlap(symptom, near):
                self._investigator.conclude(symptom, None, [case])
        before, started = driver.disturbances, time.monotonic()
        for case in batch.disturbed:
            if not (
                self._investigator.is_skipped(case)
                or self._investigator.must_stop()
                or (batch.fatal and case in batch.recent)
            ):
                self._investigator.send(case)
        is_ours = driver.disturbances == before and time.monotonic() - started < self._investigator.slow_s
        if batch.disturbed and is_ours and not batch.fatal:  # we have asked for more than it takes
            overlap.limits = Limits(overlap.limits.sockets - 1, overlap.limits.sessions // 2)
            self._investigator.tally["in flight"] = max(overlap.limits.sockets, 1)

    def _trace_fatal(self, batch: Batch, symptom: Symptom, *, went_well_alone: bool) -> None:
        driver, history = self._driver, list(self._driver.history)
        if symptom.is_late:
            self._investigator.investigate(symptom, history)
            return
        try:
            driver.restart()
        finally:
            if driver.target.is_gone:  # so there is no second try
                steps = tuple(step for case in batch.disturbed or batch.recent for step in case)
                symptom.text += "" if went_well_alone else _ALONE_NEXT_TIME
                cause = Cause(OVERLAP if went_well_alone else IN_FLIGHT, {})
                self._investigator.add(Finding(symptom, cause, steps, confirmed=False), steps)
        # Damage may need further requests to show, which a case that began earlier may have made.
        is_explained, further = False, (Step("send", driver.surface.idle, repeat=LAST_CASES),)
        for case in [*batch.recent, further]:
            if not (self._investigator.is_avoided(case) or self._investigator.must_stop()) and (
                again := self._investigator.send(case)
            ):
                is_explained |= again.is_fatal
        if not (is_explained or self._investigator.must_stop() or self._blame_overlap(symptom, batch.recent)):
            self._investigator.investigate(symptom, history)

    def _blame_overlap(self, symptom: Symptom, cases: list[Case]) -> bool:
        if self.overlap is None:
            return any(
                f.cause.label == OVERLAP and symptom.is_like(f.symptom) for f in self._investigator.findings
            )
        found = reproduce_together(
            self._driver, self.overlap, symptom, cases, self._budget.seconds_per_finding
        )
        if found is not None:
            self._investigator.add(
                Finding(found.symptom, Cause(OVERLAP, {}), found.case, confirmed=False), found.case
            )
            self.overlap = None
        return found is not None

    def _show_progress(self, sent: int) -> None:
        self._sent += sent
        if time.monotonic() - self._reported >= max(_PROGRESS_S, self._investigator.seconds / 2):
            self._reported = time.monotonic()
            seconds = self._investigator.seconds
            left = self._budget.seconds_left(self._sent, seconds)
            done = f"{self._sent} cases in {seconds:.0f} s, of {self._budget}, about {left:.0f} s left"
            self._progress(
                f"fuzz: {done}; {len(self._investigator.findings)} findings, {self._driver.reboots} reboots"
            )

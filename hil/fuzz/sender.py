"""Sends cases in blocks: together where they can overlap, and alone where one did not go well."""

import itertools
import time
from collections.abc import Callable

from hil.fuzz.budget import Budget
from hil.fuzz.driver import MAX_HISTORY, Driver
from hil.fuzz.investigator import LAST_CASES, Finding, Investigator
from hil.fuzz.overlap import Batch, Overlap
from hil.fuzz.overlap_triage import reproduce_together
from hil.fuzz.pace import Pace
from hil.fuzz.schedule import longest_first
from hil.fuzz.steps import Case, Step, requests_in
from hil.fuzz.target import MALFORMED, LaneMaker, Symptom
from hil.fuzz.traits import Cause

OVERLAP = "requests that overlap"
IN_FLIGHT = "one of several requests in flight"
_HEAP_EVERY = 150  # cases
_LONGEST_BLOCK = 3000  # for as long as all goes well
_PROGRESS_S = 15.0
_COPIES = 12  # of one plain request, in flight together
_SHOWS_A_PACE = 50  # cases
_ALONE_NEXT_TIME = " The last is the likeliest. Restart it and run again, which then finds the input."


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
        self._block: list[Case] = []
        self._longest_block = _LONGEST_BLOCK  # at the end of each, sockets are idle
        self._sent, self._pace = 0, Pace(budget)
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
            self._send_together(self.overlap, latest, went_well_alone=True)

    def overlap_reads_with_themselves(self) -> None:
        """Generated cases seldom meet in one handler, which is where a shared buffer shows."""
        if (overlap := self.overlap) and not self._investigator.must_stop():
            reads = filter(self._driver.allows, ((step,) for step in self._driver.surface.reads))
            self._send_together(overlap, [case for case in reads for _ in range(_COPIES)])

    def add(self, case: Case) -> None:
        self._pace.drawn(case)
        self._block.append(case)
        if self.overlap is None or len(self._block) >= self._block_size():
            self.flush()

    def flush(self) -> None:
        """First those that can overlap, then the others."""
        cases, self._block = self._block, []
        while (overlap := self.overlap) and not self._investigator.must_stop():
            if not (started := set(self._send_together(overlap, cases))):
                break
            cases = [case for case in cases if case not in started]
        for case in cases:
            self.send_alone(case)
        if len(self._investigator.since_heap) >= _HEAP_EVERY:
            self._investigator.check_heap()

    def send_alone(self, case: Case) -> None:
        if self._investigator.must_stop() or self._investigator.is_skipped(case):
            self._investigator.tally.update({"cases": -1, "skipped": 1})
            return
        started = time.monotonic()
        went_well = self._investigator.send(case) is None
        self._pace.sent([case], (time.monotonic() - started) * went_well)
        self._investigator.since_heap.append(case)
        self._sent += 1
        self._show_progress()

    def _block_size(self) -> int:
        investigator = self._investigator
        if investigator.leaks.is_told:
            return _HEAP_EVERY - len(investigator.since_heap)
        if self._budget.cases is not None:
            return self._longest_block
        seconds = investigator.seconds
        in_time = int(self._sent / seconds * self._pace.seconds_left(seconds))
        return min(max(in_time, _HEAP_EVERY), self._longest_block)

    def _send_together(
        self, overlap: Overlap, cases: list[Case], *, went_well_alone: bool = False
    ) -> list[Case]:
        """Gives those that were sent."""
        investigator = self._investigator
        wanted = (case for case in cases if not investigator.is_skipped(case))
        if len(jobs := longest_first(itertools.islice(overlap.jobs(wanted), self._longest_block))) < 2:
            return []
        batch = Batch(ends_at_a_symptom=len(jobs) > MAX_HISTORY)
        counted, counted_at = 0, time.monotonic()

        def on_progress() -> None:
            nonlocal counted, counted_at
            ended, now = batch.ended[counted:], time.monotonic()
            self._pace.sent(ended, now - counted_at)
            counted, counted_at = counted + len(ended), now
            self._show_progress(counted)

        try:
            overlap.run(jobs, batch, investigator.slow_s, on_progress)
            if not went_well_alone:
                investigator.since_heap += batch.started
                self._sent += len(batch.started)
            self._follow_up(batch, went_well_alone=went_well_alone)
        finally:  # after Ctrl-C, or if the device is gone
            for case, symptom in batch.symptoms:
                if symptom.certain and (symptom.cause or not batch.fatal):  # a crash may cut a reply short
                    investigator.keep_as_sent(symptom, case)
        return batch.started

    def _follow_up(self, batch: Batch, *, went_well_alone: bool) -> None:
        """Sends alone whatever did not go well, so that every finding is blamed and shrunk as ever."""
        overlap = self.overlap
        assert overlap is not None
        if batch.fatal or batch.symptoms or batch.disturbed:
            self._longest_block = min(self._longest_block, MAX_HISTORY)
        if batch.fatal:
            self._trace_fatal(batch, batch.fatal, went_well_alone=went_well_alone)
        while batch.symptoms:
            case, symptom = batch.symptoms.pop(0)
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
        is_ours = bool(batch.dropped) and self._send_again(batch.dropped)
        if batch.fatal:
            self._send_again([case for case in batch.disturbed if case not in batch.recent])
        elif batch.disturbed and self._send_again(batch.disturbed):
            # Signs of a restart wear out with time and new sessions, so one may have gone unseen.
            self._longest_block = _HEAP_EVERY
            is_ours |= self._send_again([case for case in batch.recent if case not in batch.disturbed])
        if is_ours and not batch.fatal:  # we have asked for more than it takes
            opened = any(demand.sessions for _, demand in overlap.jobs(batch.dropped + batch.disturbed))
            overlap.limits = overlap.limits.lowered(opened_sessions=opened)
            self._investigator.tally["in flight"] = max(overlap.limits.sockets, 1)

    def _send_again(self, cases: list[Case]) -> bool:
        """Whether each is served in good time when it is alone."""
        investigator, before, is_quick = self._investigator, self._driver.disturbances, True
        for case in cases:
            if not (investigator.is_skipped(case) or investigator.must_stop()):
                started = time.monotonic()
                investigator.send(case)
                is_quick &= time.monotonic() - started < investigator.slow_s * requests_in(case)
        return is_quick and self._driver.disturbances == before

    def _trace_fatal(self, batch: Batch, symptom: Symptom, *, went_well_alone: bool) -> None:
        driver, history = self._driver, list(self._driver.history)
        if symptom.is_late:
            self._investigator.investigate(symptom, history)
            return
        investigator, known = self._investigator, len(self._investigator.findings)
        try:
            driver.restart()
            if self._is_fatal_alone(batch.recent) or investigator.must_stop():
                return
            if late := investigator.trace_late(symptom):
                investigator.conclude(symptom, late, history)
                return
            if self._blame_overlap(symptom, batch.recent):
                return
        finally:
            is_reported = any(each.symptom.is_fatal for each in investigator.findings[known:])
            if driver.target.is_gone and not is_reported:  # so there is no further try
                # A report shows the last steps, and the first case to go unanswered is the likeliest.
                steps = tuple(step for case in batch.disturbed[::-1] or batch.recent for step in case)
                symptom.text += "" if went_well_alone else _ALONE_NEXT_TIME
                cause = Cause(OVERLAP if went_well_alone else IN_FLIGHT, {})
                investigator.add(Finding(symptom, cause, steps, confirmed=False), steps)
        investigator.investigate(symptom, history)

    def _is_fatal_alone(self, cases: list[Case]) -> bool:
        # Damage may need further requests to show, which a case that began earlier may have made.
        is_fatal, further = False, (Step("send", self._driver.surface.idle, repeat=LAST_CASES),)
        for case in [*cases, further]:
            if not (self._investigator.is_avoided(case) or self._investigator.must_stop()) and (
                again := self._investigator.send(case)
            ):
                is_fatal |= again.is_fatal
        return is_fatal

    def _blame_overlap(self, symptom: Symptom, cases: list[Case]) -> bool:
        if self.overlap is None:
            return any(
                f.cause.label == OVERLAP and symptom.is_like(f.symptom) for f in self._investigator.findings
            )
        found = reproduce_together(
            self._driver, self.overlap, symptom, cases, self._budget.seconds_per_finding
        )
        if found is not None:
            finding = Finding(found.symptom, Cause(OVERLAP, {}), found.case, confirmed=False)
            self._investigator.absorb_unexplained(finding)
            self._investigator.add(finding, found.case)
            self.overlap = None
        return found is not None

    def _show_progress(self, in_this_batch: int = 0) -> None:
        sent, seconds = self._sent + in_this_batch, self._investigator.seconds
        if sent >= _SHOWS_A_PACE and time.monotonic() - self._reported >= max(_PROGRESS_S, seconds / 2):
            self._reported = time.monotonic()
            left = self._pace.seconds_left(seconds)
            done = f"{sent} cases in {seconds:.0f} s, of {self._budget}, about {left:.0f} s left"
            self._progress(
                f"fuzz: {done}; {len(self._investigator.findings)} findings, {self._driver.reboots} reboots"
            )

"""One run of the fuzzer on one transport: saved cases, plain messages, then generated cases."""

import contextlib
import itertools
import re
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from hil.fuzz.budget import Budget
from hil.fuzz.demands import Limits
from hil.fuzz.driver import Driver
from hil.fuzz.leaks import Interrupted, LeakHunt
from hil.fuzz.overlap import Batch, Overlap
from hil.fuzz.overlap_triage import reproduce_together, send_together
from hil.fuzz.shrink import Spent
from hil.fuzz.steps import ID, Case, Step
from hil.fuzz.target import ACCEPTED, INTERNAL, LEAK, MALFORMED, LaneMaker, Symptom
from hil.fuzz.traits import HAZARDS, Cause, Describer
from hil.fuzz.triage import Reproduction, Triage

MAX_FINDINGS = 100
NOT_REPRODUCED = "not reproduced"
OVERLAP = "requests that overlap"
IN_FLIGHT = "one of several requests in flight"
NOT_ALLOWED = "saved cases that need a tool that is not allowed"
_UNNAMED = (NOT_REPRODUCED, OVERLAP, IN_FLIGHT)
_LAST_CASES = 8
_HEAP_EVERY = 150  # cases
_MAX_SUSPECTS = 3  # for one fall of the heap
_FALSE_LEAD_SHARE = 0.2
_PROGRESS_S = 15.0
_SLOW_S, _SLOW_TIMES = 1.0, 5
_MAX_PUT_OFF = 1000
_NEAR_S = 0.005  # with a shorter round trip, overlap saves too little to be worth any doubt about a hang
_HAZARDS_ALONE = 25  # of each kind, where there is no reset
_ALONE_NEXT_TIME = " Restart it and run again: cases are then sent one at a time, which finds the input."
_FILLED_ID = re.compile(rb'(?<="id":)\d{6}\b')
_MAX_SKIPS_IN_A_ROW = 20_000


@dataclass
class Finding:
    """A defect that the fuzzer found, with the case that shows it."""

    symptom: Symptom
    cause: Cause
    case: Case  # the smallest; or the last requests, if it is not `confirmed`
    confirmed: bool
    count: int = 1
    others: set[str] = field(default_factory=set)  # the other arguments that it shows in

    @property
    def is_costly(self) -> bool:
        """Cases that share its cause are not sent."""
        return self.symptom.is_fatal or self.symptom.timed_out or self.symptom.requirement == LEAK


class Campaign:
    """Sends cases, and turns their symptoms into findings."""

    def __init__(
        self,
        driver: Driver,
        budget: Budget,
        progress: Callable[[str], None],
        unwanted: Collection[str] = (),
        lanes: LaneMaker | None = None,
    ) -> None:
        """`unwanted` names the causes that must not be provoked. Without `lanes`, no cases overlap."""
        self._lanes = lanes
        self._overlap: Overlap | None = None
        self._block: list[Case] = []  # the cases up to the next look at the heap
        self._hazards: Counter[str] = Counter()
        self.cut_short: str | None = None  # why it did not spend its budget
        self._unwanted = unwanted
        self._put_off: list[tuple[int, Case]] = []
        self.findings: list[Finding] = []
        self.tally: Counter[str] = Counter(cases=0)
        self._driver, self._budget, self._progress = driver, budget, progress
        self._describer = Describer(driver.surface)
        self._leaks = LeakHunt(driver, budget.seconds_per_finding)
        self._started = self._reported = time.monotonic()
        self._round_trips: deque[float] = deque([0.0], maxlen=21)
        self._since_heap: list[Case] = []
        self._seconds_on_false_leads = 0.0
        self._slow: Counter[str] = Counter()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def learn(self) -> None:
        """What goes wrong with the plainest messages, short of a crash, is no matter of odd input."""
        driver = self._driver
        driver.learning = True
        for message in (
            driver.surface.idle,
            driver.surface.idle.replace(b'"method":"', b'"method":"mcp-hil/'),
        ):
            self._send((Step("send", message),))
        driver.learning = False

    def replay(self, cause: str, case: Case) -> None:
        """A saved case is small already, and keeps its name."""
        if not self._driver.allows(case):
            self.tally[NOT_ALLOWED] += 1
            return
        if cause in self._unwanted:
            self.tally["saved cases of a known crash or hang"] += 1
            return
        self.tally["saved cases"] += 1
        self._leaks.start_clock()
        try:
            if cause == OVERLAP and (overlap := self._overlap or self._new_overlap()):
                symptom = next(iter(send_together(overlap, case, self._driver.target.timeout)), None)
            else:
                symptom = self._driver.run(case, settle=True) or self._leaks.confirm(case)
        except Spent:
            symptom = None
        except Interrupted as interrupted:
            symptom = interrupted.symptom
        if symptom is not None:
            traits = self._describer.cause(case, case).traits if cause not in _UNNAMED else {}
            self._add(Finding(symptom, Cause(symptom.cause or cause, traits), case, confirmed=True), case)
            self._driver.restart()

    def explore(self, cases: Iterable[Case], *, alone: bool = False) -> None:
        """With `alone`, no cases overlap."""
        driver, skipped = self._driver, 0
        driver.learning = True
        for template in driver.surface.templates:
            if template.tool and driver.allows(plain := (template.step(),)) and not self._is_avoided(plain):
                self._send(plain)
        driver.learning = False
        is_near = min((each for each in self._round_trips if each), default=0) < _NEAR_S
        overlaps_last = is_near and not driver.target.can_reset
        self._overlap = None if alone or overlaps_last else self._new_overlap()
        self._leaks.has_fallen()
        for case in cases:
            if self._is_spent():
                self._send_block()  # which gives back to the budget what it skips
            if self._is_spent() or skipped > _MAX_SKIPS_IN_A_ROW or self._must_stop():
                break
            skipped += 1
            if not driver.allows(case):
                self.tally["held back"] += 1
            elif self._is_skipped(case):
                self.tally["skipped"] += 1
            else:
                skipped = 0
                self.tally["cases"] += 1
                self._send_in_turn(case)
        self._send_block()
        self._send_put_off()
        if self._since_heap:
            self._check_heap()
        if overlaps_last and not (alone or self.cut_short):
            self._overlap_what_went_well()
        self._send((Step("send", driver.surface.idle),))

    def _is_spent(self) -> bool:
        return self._budget.is_spent(self.tally["cases"], self.seconds)

    def _must_stop(self) -> bool:
        reboots, findings = self._driver.reboots, len(self.findings)
        if reboots >= self._budget.reboots or findings >= MAX_FINDINGS:
            self.cut_short = f"the fuzzer stopped after {reboots} reboots and {findings} findings"
        return self.cut_short is not None

    def _new_overlap(self) -> Overlap | None:
        driver = self._driver
        driver.revive()
        driver.clients.close_all()
        if self._lanes is None:
            return None
        limits, idle = self._lanes.limits(), (Step("send", driver.surface.idle),)
        driver.history.append(idle)
        if symptom := driver.examine():  # the trial was the first overlap
            self._add(Finding(symptom, Cause(OVERLAP, {}), idle, confirmed=False), idle)
            return None
        self.tally["in flight"] = limits.sockets
        return Overlap(driver, self._lanes, limits) if limits.sockets > 1 else None

    def _overlap_what_went_well(self) -> None:
        """After cases that were sent alone, to find what only overlap does."""
        latest = [case for case in self._driver.history if not self._describer.hazard(case)][-_HEAP_EVERY:]
        if not any(finding.cause.label == OVERLAP for finding in self.findings):
            self._overlap = self._new_overlap()
        if self._overlap:
            cases = [case for case in latest if self._overlap.takes(case) and not self._is_skipped(case)]
            self._follow_up(self._overlap.run(cases, self._slow_s), went_well_alone=True)

    def _send_in_turn(self, case: Case) -> None:
        """With no reset, a hang ends the run, so what is most likely to cause one comes last."""
        if self._driver.target.can_reset or (hazard := self._describer.hazard(case)) is None:
            self._add_to_block(case)
            return
        self._put_off.append((HAZARDS.index(hazard), case))
        if len(self._put_off) >= _MAX_PUT_OFF:
            self._send_put_off()

    def _send_put_off(self) -> None:
        cases, self._put_off = sorted(self._put_off, key=lambda each: each[0]), []
        for hazard, group in itertools.groupby(cases, key=lambda each: HAZARDS[each[0]]):
            self._send_block()
            for _, case in group:
                self._hazards[hazard] += 1
                if self._hazards[hazard] <= _HAZARDS_ALONE:
                    self._send_alone(case)
                else:
                    self._add_to_block(case)
        self._send_block()

    def _add_to_block(self, case: Case) -> None:
        self._block.append(case)
        if self._overlap is None or len(self._block) + len(self._since_heap) >= _HEAP_EVERY:
            self._send_block()

    def _send_block(self) -> None:
        """First those that can overlap, then the others."""
        cases, self._block = self._block, []
        while (overlap := self._overlap) and not self._must_stop():
            together = [case for case in cases if overlap.takes(case) and not self._is_skipped(case)]
            if len(together) < 2 or not (batch := overlap.run(together, self._slow_s)).started:
                break
            started = set(batch.started)
            cases = [case for case in cases if case not in started]
            self._since_heap += batch.started
            self._follow_up(batch)
            self._show_progress()
        for case in cases:
            self._send_alone(case)
        if len(self._since_heap) >= _HEAP_EVERY:
            self._check_heap()

    def _send_alone(self, case: Case) -> None:
        if self._must_stop() or self._is_skipped(case):
            self.tally.update({"cases": -1, "skipped": 1})
            return
        self._send(case)
        self._since_heap.append(case)
        self._show_progress()

    def _follow_up(self, batch: Batch, *, went_well_alone: bool = False) -> None:
        """Sends alone whatever did not go well, so that every finding is blamed and shrunk as ever."""
        driver, overlap = self._driver, self._overlap
        assert overlap is not None
        if batch.fatal:
            self._trace_fatal(batch, batch.fatal, went_well_alone=went_well_alone)
        for case, symptom in batch.symptoms:
            if self._count_as_known(symptom, case) or self._is_avoided(case) or self._must_stop():
                continue
            is_unseen = not self._send(case) and symptom.requirement == MALFORMED and not batch.fatal
            at = batch.started.index(case)
            near = batch.started[max(at - _LAST_CASES, 0) : at + _LAST_CASES]
            if is_unseen and not self._blame_overlap(symptom, near):
                self._conclude(symptom, None, [case])
        before, started = driver.disturbances, time.monotonic()
        for case in batch.disturbed:
            if not (self._is_skipped(case) or self._must_stop() or (batch.fatal and case in batch.recent)):
                self._send(case)
        is_ours = driver.disturbances == before and time.monotonic() - started < self._slow_s
        if batch.disturbed and is_ours and not batch.fatal:  # we have asked for more than it takes
            overlap.limits = Limits(overlap.limits.sockets - 1, overlap.limits.sessions // 2)
            self.tally["in flight"] = max(overlap.limits.sockets, 1)

    def _trace_fatal(self, batch: Batch, symptom: Symptom, *, went_well_alone: bool) -> None:
        driver, history = self._driver, list(self._driver.history)
        if symptom.is_late:
            self._investigate(symptom, history)
            return
        try:
            driver.restart()
        finally:
            if driver.target.is_gone:  # so there is no second try
                steps = tuple(step for case in batch.disturbed or batch.recent for step in case)
                symptom.text += "" if went_well_alone else _ALONE_NEXT_TIME
                cause = Cause(OVERLAP if went_well_alone else IN_FLIGHT, {})
                self._add(Finding(symptom, cause, steps, confirmed=False), steps)
        # Damage may need further requests to show, which a case that began earlier may have made.
        is_explained, further = False, [(Step("send", driver.surface.idle),)] * _LAST_CASES
        for case in [*batch.recent, *further]:
            if not (self._is_avoided(case) or self._must_stop()) and (again := self._send(case, settle=True)):
                is_explained |= again.is_fatal
        if not (is_explained or self._must_stop() or self._blame_overlap(symptom, batch.recent)):
            self._investigate(symptom, [*history, *further])

    def _blame_overlap(self, symptom: Symptom, cases: list[Case]) -> bool:
        if self._overlap is None:
            return any(f.cause.label == OVERLAP and symptom.is_like(f.symptom) for f in self.findings)
        found = reproduce_together(
            self._driver, self._overlap, symptom, cases, self._budget.seconds_per_finding
        )
        if found is not None:
            self._add(Finding(found.symptom, Cause(OVERLAP, {}), found.case, confirmed=False), found.case)
            self._overlap = None
        return found is not None

    @property
    def _slow_s(self) -> float:
        return _SLOW_S + 20 * statistics.median(self._round_trips)

    def _send(self, case: Case, *, settle: bool = False) -> Symptom | None:
        driver = self._driver
        driver.revive()
        started = time.monotonic()
        symptom = driver.run(case, settle=settle)
        seconds = time.monotonic() - started
        tool = driver.last_tool
        if symptom is None and len(case) == case[0].repeat == 1:
            self._round_trips.append(seconds)
            if tool and seconds > self._slow_s:
                self._slow[tool.name] += 1
        if symptom and driver.learning and tool and symptom.requirement == INTERNAL:
            driver.tools.always_fail.add(tool.name)
        elif symptom and driver.learning and tool and symptom.timed_out and not symptom.is_fatal:
            self._slow[tool.name] = _SLOW_TIMES
        elif symptom:
            self._investigate(symptom, list(driver.history))
        return symptom

    def _count_as_known(self, symptom: Symptom, case: Case) -> bool:
        traits = self._describer.traits(case)
        for finding in self.findings:
            if symptom.is_like(finding.symptom) and (symptom.cause or finding.cause.covers(traits)):
                finding.count += 1
                if symptom.requirement == ACCEPTED:
                    finding.others.add(symptom.text)
                return True
        return False

    def _investigate(self, symptom: Symptom, history: list[Case]) -> None:
        if self._count_as_known(symptom, history[-1]):
            return
        if symptom.is_fatal:
            self._progress(f"fuzz: {symptom.text} Looking for the least input that does it.")
        triage = Triage(self._driver, self._budget, symptom, self._is_avoided)
        try:
            if symptom.is_late and (late := self._late_case()):
                triage.best = Reproduction(late, symptom, late)
            elif (found := triage.reproduce(history)) and not self._is_known_after_all(found):
                triage.shrink(found, statistics.median(self._round_trips))
            self._driver.revive()
        finally:  # a device that is lost must not take the finding with it
            self._conclude(symptom, triage.best, history)
            if triage.worse and self._driver.target.is_gone:
                self._conclude(triage.worse.symptom, None, [triage.worse.case])
        if triage.worse and not self._is_avoided(triage.worse.case):
            self._send(triage.worse.case)

    def _late_case(self) -> Case | None:
        self._driver.restart()
        payload = self._driver.target.late_input()
        return None if payload is None else (Step("send", _FILLED_ID.sub(b"%d" % ID, payload)),)

    def _is_known_after_all(self, found: Reproduction) -> bool:
        traits = self._describer.traits(found.original)
        return any(found.symptom.is_like(f.symptom) and f.cause.explains(traits) for f in self.findings)

    def _conclude(self, symptom: Symptom, found: Reproduction | None, history: list[Case]) -> None:
        if found is not None:
            cause = self._describer.cause(found.case, found.original)
            cause = replace(cause, label=symptom.cause or cause.label)
            self._add(Finding(found.symptom, cause, found.case, confirmed=True), found.original)
        elif symptom.is_fatal and self._driver.target.is_gone:
            # There is no second try, but the device was shown to be well right before this case.
            case = history[-1]
            self._add(Finding(symptom, self._describer.unshrunk_cause(case), case, confirmed=True), case)
        elif symptom.certain:
            last = tuple(
                step for case in history[-_LAST_CASES if symptom.is_fatal else -1 :] for step in case
            )
            self._add(
                Finding(symptom, Cause(symptom.cause or NOT_REPRODUCED, {}), last, confirmed=False), last
            )
        else:
            self.tally["glitches"] += 1

    def _add(self, new: Finding, original: Case) -> None:
        traits = self._describer.traits(original)
        for finding in self.findings:
            same = finding.cause.label == new.cause.label or (
                new.confirmed and finding.cause.explains(traits)
            )
            if same and new.symptom.is_like(finding.symptom):
                finding.count += 1
                finding.cause = finding.cause.widened(traits)
                return
        self.findings.append(new)

    def _is_avoided(self, case: Case) -> bool:
        costly = [finding.cause for finding in self.findings if finding.is_costly]
        traits = self._describer.traits(case) if costly else {}
        if any(cause.covers(traits) for cause in costly):
            return True
        return bool(self._unwanted) and self._describer.may_be(self._unwanted, case)

    def _is_too_slow(self, case: Case) -> bool:
        slow = [
            f'"{name}"'.encode(errors="replace") for name, times in self._slow.items() if times >= _SLOW_TIMES
        ]
        return any(name in step.payload for name in slow for step in case)

    def _is_skipped(self, case: Case) -> bool:
        return self._is_avoided(case) or self._is_too_slow(case)

    def _check_heap(self) -> None:
        cases, self._since_heap = self._since_heap, []
        fallen = self._leaks.has_fallen()
        self._driver.examined[LEAK] += fallen is not None
        # A heap that moves by itself must not take up the whole run.
        if not fallen or self._seconds_on_false_leads > _FALSE_LEAD_SHARE * self.seconds:
            return
        started, findings = time.monotonic(), len(self.findings)
        self._leaks.start_clock()
        try:
            with contextlib.suppress(Spent):
                suspects = self._leaks.suspects([case for case in cases if not self._is_avoided(case)])
                for suspect in itertools.islice(suspects, _MAX_SUSPECTS):
                    if not self._is_avoided(suspect):
                        self._follow_leak(suspect)
        except Interrupted as interrupted:
            self._investigate(interrupted.symptom, list(self._driver.history))
        if len(self.findings) == findings:
            self._seconds_on_false_leads += time.monotonic() - started

    def _follow_leak(self, case: Case) -> None:
        if (symptom := self._leaks.confirm(case)) is None:
            return
        found = Reproduction(case, symptom, case)
        try:
            self._driver.restart()
            smallest = self._leaks.shrink(case, self._is_avoided)
            self._driver.restart()
            self._leaks.start_clock()
            if again := self._leaks.confirm(smallest):
                found = Reproduction(smallest, again, case)
        finally:
            self._conclude(symptom, found, [])
        self._driver.restart()
        self._leaks.has_fallen()

    def _show_progress(self) -> None:
        if time.monotonic() - self._reported >= max(_PROGRESS_S, self.seconds / 2):
            self._reported = time.monotonic()
            sent = self.tally["cases"] - len(self._block) - len(self._put_off)
            left = self._budget.seconds_left(sent, self.seconds)
            done = f"{sent} cases in {self.seconds:.0f} s, of {self._budget}, about {left:.0f} s left"
            self._progress(f"fuzz: {done}; {len(self.findings)} findings, {self._driver.reboots} reboots")

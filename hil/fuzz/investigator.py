"""Sends one case at a time, and turns symptoms into findings."""

import contextlib
import itertools
import re
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from hil.fuzz.budget import Budget
from hil.fuzz.driver import NO_NEW_CLIENT, Driver
from hil.fuzz.leaks import Interrupted, LeakHunt
from hil.fuzz.shrink import Spent
from hil.fuzz.steps import ID, Case, Step
from hil.fuzz.target import ACCEPTED, INTERNAL, LEAK, Symptom
from hil.fuzz.traits import Cause, Describer
from hil.fuzz.triage import Reproduction, Triage

MAX_FINDINGS = 100
NOT_REPRODUCED = "not reproduced"
LAST_CASES = 8
_MAX_REFUSALS = 3
_MAX_SUSPECTS = 3  # for one fall of the heap
_FALSE_LEAD_SHARE = 0.2
_SLOW_S, _SLOW_TIMES = 1.0, 5
_FILLED_ID = re.compile(rb'(?<="id":)\d{6}\b')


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


class Investigator:
    """Keeps the findings, and so knows which cases are no longer worth sending."""

    def __init__(
        self, driver: Driver, budget: Budget, progress: Callable[[str], None], unwanted: Collection[str]
    ) -> None:
        self.cut_short: str | None = None  # why the budget was not spent
        self.findings: list[Finding] = []
        self.tally: Counter[str] = Counter(cases=0)
        self.describer = Describer(driver.surface)
        self.leaks = LeakHunt(
            driver, lambda: budget.seconds_for_a_finding(statistics.median(self.round_trips))
        )
        self.round_trips: deque[float] = deque([0.0], maxlen=21)
        self.since_heap: list[Case] = []  # the cases since the last look at it
        self._driver, self._budget, self._progress, self._unwanted = driver, budget, progress, unwanted
        self._started = time.monotonic()
        self._seconds_on_false_leads = 0.0
        self._slow: Counter[str] = Counter()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def must_stop(self) -> bool:
        reboots, findings = self._driver.reboots, len(self.findings)
        if reboots >= self._budget.reboots or findings >= MAX_FINDINGS:
            self.cut_short = f"the fuzzer stopped after {reboots} reboots and {findings} findings"
        refusals = sum(each.count for each in self.findings if each.symptom.cause == NO_NEW_CLIENT)
        if refusals >= _MAX_REFUSALS and not self._driver.target.can_reset:
            self.cut_short = "the device serves no new client and cannot be reset"
        return self.cut_short is not None

    @property
    def slow_s(self) -> float:
        return _SLOW_S + 20 * statistics.median(self.round_trips)

    def send(self, case: Case) -> Symptom | None:
        driver = self._driver
        driver.revive()
        started = time.monotonic()
        symptom = driver.run(case)
        seconds = time.monotonic() - started
        tool = driver.last_tool
        if symptom is None and len(case) == case[0].repeat == 1:
            self.round_trips.append(seconds)
            if tool and seconds > self.slow_s:
                self._slow[tool.name] += 1
        if symptom and driver.learning and tool and symptom.requirement == INTERNAL:
            driver.tools.always_fail.add(tool.name)
        elif symptom and driver.learning and tool and symptom.timed_out and not symptom.is_fatal:
            self._slow[tool.name] = _SLOW_TIMES
        elif symptom:
            self.investigate(symptom, list(driver.history))
        return symptom

    def count_as_known(self, symptom: Symptom, case: Case) -> bool:
        traits = self.describer.traits(case)
        for finding in self.findings:
            if symptom.is_like(finding.symptom) and (symptom.cause or finding.cause.covers(traits)):
                finding.count += 1
                if symptom.requirement == ACCEPTED:
                    finding.others.add(symptom.text)
                return True
        return False

    def investigate(self, symptom: Symptom, history: list[Case]) -> None:
        if self.count_as_known(symptom, history[-1]):
            return
        if symptom.is_fatal:
            self._progress(f"fuzz: {symptom.text} Looking for the least input that does it.")
        triage = Triage(
            self._driver, self._budget, symptom, self.is_avoided, statistics.median(self.round_trips)
        )
        try:
            is_prompt = symptom.may_be_late and triage.repeat(history[-1])  # only that can be shrunk
            if not is_prompt and (late := self.trace_late(symptom)):
                triage.best = late
            elif (found := triage.reproduce(history)) and not self._is_known_after_all(found):
                triage.shrink(found)
            self._driver.revive()
        finally:  # a device that is lost must not take the finding with it
            self.conclude(symptom, triage.best, history)
            if triage.worse and self._driver.target.is_gone:
                self.conclude(triage.worse.symptom, None, [triage.worse.case])
        if triage.worse and not self.is_avoided(triage.worse.case):
            self.send(triage.worse.case)

    def trace_late(self, symptom: Symptom) -> Reproduction | None:
        """The request that was answered, and took the device down seconds later."""
        if not (symptom.is_late or symptom.may_be_late):
            return None
        self._driver.restart()
        if (payload := self._driver.target.late_input()) is None:
            return None
        case = (Step("send", _FILLED_ID.sub(b"%d" % ID, payload)),)
        return Reproduction(case, symptom, case)

    def _is_known_after_all(self, found: Reproduction) -> bool:
        traits = self.describer.traits(found.original)
        return any(found.symptom.is_like(f.symptom) and f.cause.explains(traits) for f in self.findings)

    def conclude(self, symptom: Symptom, found: Reproduction | None, history: list[Case]) -> None:
        is_of_last_case = not (symptom.overlapped or symptom.is_partial)
        if found is not None:
            cause = self.describer.cause(found.case, found.original)
            cause = replace(cause, label=symptom.cause or cause.label)
            self.add(Finding(found.symptom, cause, found.case, confirmed=True), found.original)
        elif symptom.is_fatal and self._driver.target.is_gone and is_of_last_case:
            # There is no second try, but the device was shown to be well right before this case.
            case = history[-1]
            self.add(Finding(symptom, self.describer.unshrunk_cause(case), case, confirmed=True), case)
        elif symptom.certain:
            last = tuple(step for case in history[-LAST_CASES if symptom.is_fatal else -1 :] for step in case)
            self.add(
                Finding(symptom, Cause(symptom.cause or NOT_REPRODUCED, {}), last, confirmed=False), last
            )
        else:
            self.tally["glitches"] += 1

    def add(self, new: Finding, original: Case) -> None:
        traits = self.describer.traits(original)
        for finding in self.findings:
            same = finding.cause.label == new.cause.label or (
                new.confirmed and finding.cause.explains(traits)
            )
            if same and new.symptom.is_like(finding.symptom):
                finding.count += 1
                finding.cause = finding.cause.widened(traits)
                return
        self.findings.append(new)

    def keep_as_sent(self, symptom: Symptom, case: Case) -> None:
        """For one that there is no chance to send again."""
        if not self.count_as_known(symptom, case):
            cause = Cause(symptom.cause, {}) if symptom.cause else self.describer.unshrunk_cause(case)
            self.add(Finding(symptom, cause, case, confirmed=False), case)

    def absorb_unexplained(self, race: Finding) -> None:
        """A race is not lost every time, so it may have shown before and failed to come back."""
        for earlier in [each for each in self.findings if each.symptom.overlapped and not each.confirmed]:
            if race.symptom.is_like(earlier.symptom) and race.symptom.backtrace == earlier.symptom.backtrace:
                race.count += earlier.count
                self.findings.remove(earlier)

    def is_avoided(self, case: Case) -> bool:
        costly = [finding.cause for finding in self.findings if finding.is_costly]
        traits = self.describer.traits(case) if costly else {}
        if any(cause.covers(traits) for cause in costly):
            return True
        return bool(self._unwanted) and self.describer.may_be(self._unwanted, case)

    def _is_too_slow(self, case: Case) -> bool:
        slow = [
            f'"{name}"'.encode(errors="replace") for name, times in self._slow.items() if times >= _SLOW_TIMES
        ]
        return any(name in step.payload for name in slow for step in case)

    def is_skipped(self, case: Case) -> bool:
        return self.is_avoided(case) or self._is_too_slow(case)

    def check_heap(self) -> None:
        cases, self.since_heap = self.since_heap, []
        fallen = self.leaks.has_fallen()
        self._driver.examined[LEAK] += fallen is not None
        # A heap that moves by itself must not take up the whole run.
        if not fallen or self._seconds_on_false_leads > _FALSE_LEAD_SHARE * self.seconds:
            return
        started, findings = time.monotonic(), len(self.findings)
        self.leaks.start_clock()
        try:
            with contextlib.suppress(Spent):
                suspects = self.leaks.suspects([case for case in cases if not self.is_avoided(case)])
                for suspect in itertools.islice(suspects, _MAX_SUSPECTS):
                    if not self.is_avoided(suspect):
                        self._follow_leak(suspect)
        except Interrupted as interrupted:
            self.investigate(interrupted.symptom, list(self._driver.history))
        if len(self.findings) == findings:
            self._seconds_on_false_leads += time.monotonic() - started

    def _follow_leak(self, case: Case) -> None:
        if (symptom := self.leaks.confirm(case)) is None:
            return
        found = Reproduction(case, symptom, case)
        try:
            self._driver.restart()
            smallest = self.leaks.shrink(case, self.is_avoided)
            self._driver.restart()
            self.leaks.start_clock()
            if again := self.leaks.confirm(smallest):
                found = Reproduction(smallest, again, case)
        finally:
            self.conclude(symptom, found, [])
        self._driver.restart()
        self.leaks.has_fallen()

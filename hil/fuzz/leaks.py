"""Whether the heap comes back. A fall is only a lead: a leak loses more each time that it is sent."""

import time
from collections.abc import Callable, Iterator, Sequence

from hil.errors import Violation
from hil.fuzz.driver import Driver
from hil.fuzz.shrink import Shrinker, Spent
from hil.fuzz.steps import MAIN, Case, requests_in
from hil.fuzz.target import LEAK, Symptom

SMALLEST_LOSS = 8  # bytes; an allocation costs more
_ROUNDS = (4, 16, 64, 128, 128)  # a cache fills up before the last
_SHRINK_REPEATS = 4


class Interrupted(Exception):
    """Something worse than a leak happened meanwhile."""

    def __init__(self, symptom: Symptom) -> None:
        super().__init__(symptom.text)
        self.symptom = symptom


class LeakHunt:
    """Finds the cases that lose heap, and confirms them."""

    def __init__(self, driver: Driver, seconds: Callable[[], float]) -> None:
        """`seconds` is for following one lead, and again for shrinking what it leads to."""
        self._driver, self._seconds = driver, seconds
        self._deadline = 0.0
        self._level: tuple[int, int] | None = None  # the reboots so far, and the free bytes

    @property
    def is_told(self) -> bool:
        """Whether the device has told its heap."""
        return self._level is not None

    def start_clock(self) -> None:
        """Once its time is up, `suspects` and `confirm` raise Spent."""
        self._deadline = time.monotonic() + self._seconds()

    def has_fallen(self) -> bool | None:
        """Since the last time. None if the device does not tell."""
        before = self._level
        if (free := self._between_sessions()) is None:
            return None
        return before is not None and before[0] == self._driver.reboots and before[1] - free >= SMALLEST_LOSS

    def suspects(self, cases: Sequence[Case]) -> Iterator[Case]:
        """Those that lose heap when they are sent again. A task rightly holds some until it expires."""
        cases = [case for case in cases if not any(_is_kept(step.payload) for step in case)]
        if not cases or self._loss(cases) < SMALLEST_LOSS:
            return
        if len(cases) == 1:
            yield cases[0]
        else:
            yield from self.suspects(cases[: len(cases) // 2])
            yield from self.suspects(cases[len(cases) // 2 :])

    def confirm(self, case: Case) -> Symptom | None:
        if (start := self._between_sessions()) is None or any(_is_kept(step.payload) for step in case):
            return None
        lost = each = 0
        for count in _ROUNDS:
            count = max(1, min(count, start // 4 // max(each, 1), 1000 // requests_in(case)))
            each = (loss := self._loss([case] * count)) // count
            if each < SMALLEST_LOSS:
                return None
            if (lost := lost + loss) > start // 2:  # the other half would be its end
                break
        return Symptom(LEAK, f"The free heap falls by {each} bytes each time, and does not come back.")

    def shrink(self, case: Case, avoid: Callable[[Case], bool]) -> Case:
        driver, start = self._driver, self._free() or 0
        self.start_clock()

        def leaks(smaller: Case) -> bool:
            if (self._free() or 0) < start // 2:
                raise Spent
            usable = driver.allows(smaller) and not avoid(smaller)
            return usable and self._loss([smaller] * _SHRINK_REPEATS) >= _SHRINK_REPEATS * SMALLEST_LOSS

        shrinker = Shrinker(case, leaks, driver.surface.idle)
        shrinker.run()
        return shrinker.trail[-1]

    def _loss(self, cases: Sequence[Case]) -> int:
        before = self._between_sessions()
        for case in cases:
            if time.monotonic() > self._deadline:
                raise Spent
            if (symptom := self._driver.run(case)) and symptom.is_fatal:
                raise Interrupted(symptom)
        after = self._between_sessions()
        return 0 if before is None or after is None else before - after

    def _between_sessions(self) -> int | None:
        """So that what a session holds until its end does not count."""
        if self._level is not None:
            self._driver.clients.close(MAIN)
        if (free := self._free()) is not None:
            self._level = self._driver.reboots, free
        return free

    def _free(self) -> int | None:
        driver = self._driver
        driver.revive()
        driver.target.transcript.only_rules = ()
        try:
            return driver.target.free_heap(driver.clients.get(MAIN))
        except Violation:  # the next case finds out why
            return None


def _is_kept(payload: bytes) -> bool:
    return b'"task"' in payload

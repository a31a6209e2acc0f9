"""Whether a symptom that no case shows alone comes back when they overlap, and with how few of them."""

import time
from collections.abc import Sequence

from hil.fuzz.driver import Driver
from hil.fuzz.overlap import Batch, Overlap
from hil.fuzz.steps import Case
from hil.fuzz.target import Symptom
from hil.fuzz.triage import Reproduction

_REQUESTS = 60  # for one try: a race is not lost every time
_COPIES = 4  # of one step, in flight together
_TRIES = 3
_MAX_STEPS = 40


def _many_times(steps: Case) -> Case:
    """So that each overlaps with its neighbours, and then with itself."""
    return steps * -(-_REQUESTS // max(len(steps), 1)) + tuple(s for s in steps for _ in range(_COPIES))


def send_together(overlap: Overlap, steps: Case, timeout: float) -> list[Symptom]:
    """Sends each step as a case of its own, many times over."""
    overlap.run([*overlap.jobs((step,) for step in _many_times(steps))], batch := Batch(), timeout)
    return [batch.fatal] if batch.fatal else [symptom for _, symptom in batch.symptoms]


def reproduce_together(
    driver: Driver, overlap: Overlap, symptom: Symptom, cases: Sequence[Case], seconds: float
) -> Reproduction | None:
    """The control is the same steps, as often, one at a time."""
    deadline = time.monotonic() + seconds

    def shown(steps: Case) -> Symptom | None:
        driver.restart()
        return next(filter(symptom.is_like, send_together(overlap, steps, driver.target.timeout)), None)

    steps = tuple(dict.fromkeys(step for case in cases for step in case if any(overlap.jobs([(step,)]))))
    steps = steps[-_MAX_STEPS:]
    tries = (shown(steps) for _ in range(_TRIES if steps else 0))
    if (latest := next(filter(None, tries), None)) is None:
        return None
    while len(steps) > 1 and time.monotonic() < deadline:
        middle = len(steps) // 2
        halves = ((half, again) for half in (steps[middle:], steps[:middle]) if (again := shown(half)))
        if (smaller := next(halves, None)) is None:
            break
        steps, latest = smaller
    driver.restart()
    alone = driver.run(_many_times(steps), settle=True)
    return None if alone and alone.is_like(symptom) else Reproduction(steps, latest, steps)

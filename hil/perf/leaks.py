"""Telling a leak from a cache that fills up, by whether the heap stops falling."""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

SMALLEST_LEAK = 2.0  # bytes a call; the smallest allocation costs 12 or more
FIRST_CALLS = 64
_READINGS = 4  # for each stretch of calls
_SAME_RATE = 0.25

Point = tuple[int, int]  # calls so far, free bytes


@dataclass
class Trend:
    """How the free heap moved over repeated calls."""

    verdict: Literal["steady", "leak", "undecided"] = "undecided"
    curve: list[Point] = field(default_factory=list)
    loss: float = 0.0  # bytes a call, over the last stretch

    @property
    def calls(self) -> int:
        return self.curve[-1][0]

    @property
    def lost(self) -> int:
        return self.curve[0][1] - self.curve[-1][1]


def loss_per_call(points: Sequence[Point]) -> float:
    """The median slope between any two readings, which one odd reading does not move."""
    return statistics.median((a[1] - b[1]) / (b[0] - a[0]) for a, b in itertools.combinations(points, 2))


def follow(
    repeat: Callable[[int], bool],
    read_free: Callable[[], int],
    *,
    calls: int,
    deadline: float,
    known_losses: Sequence[float] = (),
) -> Trend:
    """Doubles the number of calls for as long as the heap falls. Still falling after `calls`, it leaks.

    `repeat(n)` makes n calls, and is false if it could not. A loss as large as one in `known_losses` is
    taken for that same leak much sooner, or a leak in every message would drain the heap here.
    """
    trend = Trend(curve=[(0, read_free())])
    stretch = FIRST_CALLS
    while True:
        for _ in range(_READINGS):
            if not repeat(stretch // _READINGS):
                return trend
            trend.curve.append((trend.calls + stretch // _READINGS, read_free()))
            if time.monotonic() > deadline and trend.calls > FIRST_CALLS:
                return trend
            if trend.lost > trend.curve[0][1] / 2:  # another half would crash the device
                trend.verdict, trend.loss = "leak", trend.lost / trend.calls
                return trend
        trend.loss = loss_per_call(trend.curve[-_READINGS - 1 :])
        if trend.loss < SMALLEST_LEAK:
            trend.verdict = "steady"
            return trend
        familiar = any(abs(trend.loss - loss) <= _SAME_RATE * loss for loss in known_losses)
        enough = trend.calls >= calls or (familiar and trend.calls > FIRST_CALLS)
        if enough and loss_per_call(trend.curve[-2:]) >= trend.loss / 2:
            trend.verdict = "leak"
            return trend
        stretch = min(trend.calls, calls // 2)

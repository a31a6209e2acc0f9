"""Measurements as results.json keeps them, and the figures that are read from them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt

Unit = Literal["ms", "calls/s", "B/s", "B", "B/call"]
Histogram = list[tuple[FiniteFloat, PositiveInt]]  # (value to three digits, count), ascending
ChangeVerdict = Literal["regressed", "improved", "unchanged", "inconclusive"]

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


def bucket(value: float) -> float:
    """Three significant digits: at most 0.5% off, and a bounded number of buckets."""
    return float(f"{value:.3g}")


def merge(histograms: Iterable[Histogram]) -> Histogram:
    counts: Counter[float] = Counter()
    for histogram in histograms:
        counts.update(dict(histogram))
    return sorted(counts.items())


def size(histogram: Histogram) -> int:
    return sum(count for _, count in histogram)


def percentile(histogram: Histogram, percent: float) -> float:
    """The smallest value that `percent` of the samples do not exceed."""
    remaining = math.ceil(size(histogram) * percent / 100)
    for value, count in histogram:
        remaining -= count
        if remaining <= 0:
            return value
    raise ValueError("an empty histogram has no percentiles")


class Metric(BaseModel):
    """One measured thing. A distribution has a histogram for each round; anything else has a value."""

    name: str  # FAMILY.SUBJECT, such as latency.ping
    unit: Unit
    better: Literal["lower", "higher"] | None = "lower"  # None: shown, but never compared
    histograms: list[Histogram] = Field(default_factory=list)
    values: list[FiniteFloat] = Field(default_factory=list)
    errors: int = 0
    timeouts: int = 0
    resolution: FiniteFloat = 0.0  # a smaller difference cannot be told from none
    x: FiniteFloat | None = None  # its place in its family's plot: bytes or connections
    curve: list[tuple[FiniteFloat, FiniteFloat]] = Field(default_factory=list)  # (calls, free heap)

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def histogram(self) -> Histogram:
        return merge(self.histograms)

    def figures(self) -> dict[str, float]:
        """By the names that budgets use. Empty if no call succeeded."""
        if histogram := self.histogram:
            return {f"{self.name}.{label}": percentile(histogram, p) for label, p in PERCENTILES.items()}
        return {self.name: statistics.median(self.values)} if self.values else {}


class Measurements(BaseModel):
    """What one test measured. The device and the transport are those of its outcome."""

    metrics: list[Metric] = Field(default_factory=list)
    round_trip_ms: FiniteFloat | None = None  # of the network alone
    notes: list[str] = Field(default_factory=list)  # causes that the data shows, and what was left out
    # Tried and not timed, by metric: the milliseconds that it took, or None if it failed.
    left_out: dict[str, FiniteFloat | None] = Field(default_factory=dict)


class Change(BaseModel):
    """One figure of two runs. `change`, `low` and `high` are fractions of `old`."""

    figure: str
    transport: str
    chip: str = ""
    unit: Unit
    old: float
    new: float | None = None  # None: the calls fail now
    change: float | None = None
    low: float | None = None  # None: one reading a run, so there is no interval
    high: float | None = None
    verdict: ChangeVerdict
    comparable: bool = True  # False: the conditions were unlike


class Comparison(BaseModel):
    """How a run's figures differ from a baseline's."""

    baseline: str = ""  # when the earlier run started
    changes: list[Change] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)  # conditions that differ, and metrics that one run lacks

    @property
    def moved(self) -> list[Change]:
        return self.having("regressed") + self.having("improved")

    def having(self, verdict: ChangeVerdict) -> list[Change]:
        return [change for change in self.changes if change.verdict == verdict]


def amount(value: float, unit: Unit | str = "") -> str:
    digits = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{digits} {unit}".rstrip()

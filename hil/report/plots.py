"""The geometry of line plots. The template draws them, so that it escapes every label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hil.report.metrics import amount

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 62, 500, 10, 196
MAX_LINES = 10

Point = tuple[float, float]


@dataclass
class Line:
    """One labelled series of points."""

    label: str
    points: list[Point]
    marks: dict[int, str] = field(default_factory=dict)  # a verdict, by the index of its point


@dataclass
class Plot:
    """Coordinates are the SVG's."""

    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(
    title: str,
    x_label: str,
    lines: Sequence[Line],
    *,
    x_ticks: Sequence[tuple[float, str]] = (),
    from_zero: bool = True,
) -> Plot | None:
    """None if there is nothing to draw."""
    lines = [line for line in lines if line.points][:MAX_LINES]
    if not lines:
        return None
    xs, ys = zip(*(point for line in lines for point in line.points), strict=True)
    y_values = _round_steps(min(0, *ys) if from_zero else min(ys), max(ys))
    x_ticks = x_ticks or [(x, amount(x)) for x in _round_steps(min(xs), max(xs))]
    across = _scale(min(*xs, x_ticks[0][0]), max(*xs, x_ticks[-1][0]), LEFT, RIGHT)
    down = _scale(y_values[0], y_values[-1], BOTTOM, TOP)
    return Plot(
        title,
        x_label,
        [Line(line.label, [(across(x), down(y)) for x, y in line.points], line.marks) for line in lines],
        [(across(x), label) for x, label in x_ticks],
        [(down(y), amount(y)) for y in y_values],
    )


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (end - start) * (value - low) / ((high - low) or 1), 1)


def _round_steps(low: float, high: float) -> list[float]:
    rough = ((high - low) or abs(high) / 10 or 4) / 4
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]
